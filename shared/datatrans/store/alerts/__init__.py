"""What is wrong with a job's tables, and the alerts that say so."""
