"""Static encoders, which are tables of vectors with no network."""
