"""Reading, in stages that never call back: open, decode, choose a format, parse, assign roles."""
