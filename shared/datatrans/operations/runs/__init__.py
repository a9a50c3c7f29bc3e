"""Starting, reading and ending runs, one at a time or for a range of dates."""
