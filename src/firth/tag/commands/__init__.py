"""The verbs of a tagger."""
