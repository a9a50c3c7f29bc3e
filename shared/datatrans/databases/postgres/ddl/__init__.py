"""Building DDL for PostgreSQL."""
