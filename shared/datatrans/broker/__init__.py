"""The task queue and the event stream."""
