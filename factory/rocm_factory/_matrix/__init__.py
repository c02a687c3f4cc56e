"""matrix.yaml: from bytes to a checked `Matrix`."""
