"""Running a scheduler and workers on this machine."""
