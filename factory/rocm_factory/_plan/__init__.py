"""Catalog and matrix -> rows. Pure and offline."""
