"""Encoders: texts to a matrix."""
