"""Schedules: how they are written, when they fire, and what each firing does."""
