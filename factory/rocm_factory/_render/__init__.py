"""A plan -> the generated files. Offline and deterministic."""
