"""Answering questions about a story."""
