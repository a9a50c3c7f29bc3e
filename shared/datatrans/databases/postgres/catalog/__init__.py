"""Reading definitions from PostgreSQL's catalog."""
