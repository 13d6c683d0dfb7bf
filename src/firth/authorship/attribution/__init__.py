"""Attribution says which of the known authors wrote a text."""
