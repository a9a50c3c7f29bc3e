"""Firing schedules on time and on events."""
