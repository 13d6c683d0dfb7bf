"""Taking names and identifiers out of texts, tables and folders."""
