"""Deciding what is late, wording alerts, and sending them."""
