"""What a job's rules ask of a load and how it refuses, in the same words for every database."""
