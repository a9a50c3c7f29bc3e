"""How one table is loaded into PostgreSQL, with a file for each method."""
