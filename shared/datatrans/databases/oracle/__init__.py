"""Oracle as a source and as a target. The SQL in here is for 19c and later."""
