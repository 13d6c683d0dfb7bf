"""Searching a collection of documents, by words and by meaning."""
