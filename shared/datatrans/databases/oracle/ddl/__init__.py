"""Building and running DDL, which Oracle commits at once."""
