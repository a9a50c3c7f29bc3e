"""Schedules, and what each firing does. Nothing here reads the store or a clock."""
