"""Columns and pixels to vectors."""
