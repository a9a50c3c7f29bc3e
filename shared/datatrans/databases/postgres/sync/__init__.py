"""SYNC and MERGE: find the rows that may differ, stage them, and write what does differ."""
