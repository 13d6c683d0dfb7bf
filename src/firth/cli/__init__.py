"""The `firth` command: a thin layer over the library."""
