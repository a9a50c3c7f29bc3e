"""Comparing staged rows with a table's, and writing them into it."""
