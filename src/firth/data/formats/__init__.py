"""The formats. Each has a test, `matches(source)`, and a parser, `parse(source)`."""
