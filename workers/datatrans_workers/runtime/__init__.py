"""The Celery worker: its main process and its pool processes."""
