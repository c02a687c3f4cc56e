"""matrix.lock: its format, and how it is made from the live sources."""
