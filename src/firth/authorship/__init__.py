"""Who wrote a text, and whether one author wrote two."""
