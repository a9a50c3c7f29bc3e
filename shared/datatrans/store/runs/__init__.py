"""Runs, their tables and their tasks."""
