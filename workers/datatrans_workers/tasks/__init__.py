"""What a worker does under a lease, with one module for each kind of task."""
