"""`firth serve`: a model behind HTTP."""
