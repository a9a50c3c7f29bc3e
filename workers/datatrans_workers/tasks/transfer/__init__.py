"""The task that copies one table. `steps` has its five steps."""
