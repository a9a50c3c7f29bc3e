"""Reading jobs and schedules from a YAML file or from a program."""
