"""Planning and running one table's load into Oracle."""
