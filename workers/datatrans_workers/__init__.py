"""Does the work: the Celery worker, and the tasks that it runs."""
