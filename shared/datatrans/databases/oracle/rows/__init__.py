"""Fetching and inserting rows without changing a value."""
