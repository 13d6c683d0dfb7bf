"""A survey describes style across a corpus."""
