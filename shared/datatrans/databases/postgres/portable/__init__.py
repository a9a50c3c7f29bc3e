"""Translating PostgreSQL's tables, types and rows to and from the portable ones."""
