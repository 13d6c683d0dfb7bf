"""Transformers that others trained: finding, reading, running and fine-tuning them."""
