"""Judges a project's dependencies against ROCm, and finds a row for it. Pure."""
