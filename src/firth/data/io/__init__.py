"""These modules open files, however they are packed, and decode their bytes into text."""
