"""Triggers: their kinds, cron expressions, and the instants at which they are true."""
