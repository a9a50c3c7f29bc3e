"""Following the source's migrations: what is the same for every engine."""
