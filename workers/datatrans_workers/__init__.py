"""Does the work: Celery tasks, the transfer protocol, and a folder for each database."""
