"""Turning rows into sparse features."""
