"""Tagging each word of a sentence."""
