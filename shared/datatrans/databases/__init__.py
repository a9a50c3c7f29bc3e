"""Sources and targets: one protocol, and a folder for each database that implements it."""
