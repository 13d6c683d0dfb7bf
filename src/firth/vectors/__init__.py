"""The `Vectors` type, its evaluation, and the file formats of other tools."""
