"""SYNC and MERGE: comparing staged rows with a table's, and writing those that differ."""
