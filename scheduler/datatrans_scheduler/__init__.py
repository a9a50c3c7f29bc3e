"""Decides when: fires schedules, polls repositories and hands work to the workers."""
