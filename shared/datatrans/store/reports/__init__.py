"""Read-only queries for people and for metrics."""
