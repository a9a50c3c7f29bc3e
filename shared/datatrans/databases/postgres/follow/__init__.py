"""The DDL with which a PostgreSQL target follows the source's migrations."""
