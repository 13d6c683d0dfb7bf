"""Text classifiers, and what they share."""
