"""The user's repository: which tables to watch, which are ready, and the status that each shows."""
