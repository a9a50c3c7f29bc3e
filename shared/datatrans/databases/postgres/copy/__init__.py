"""Streaming a source's rows into PostgreSQL with COPY."""
