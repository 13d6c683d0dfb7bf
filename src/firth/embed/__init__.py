"""Trainers of word and document vectors."""
