"""Verification says whether one author wrote two texts."""
