"""Figures, warnings and explanations about data and about a model's answers."""
