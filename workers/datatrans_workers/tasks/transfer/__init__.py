"""The task that copies one table, or a batch of small ones. `steps` has its five steps."""
