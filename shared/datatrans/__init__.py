"""Copies tables between Oracle and PostgreSQL."""
