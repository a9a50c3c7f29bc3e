"""`datatrans demo`, and the throwaway PostgreSQL server that it runs on."""
