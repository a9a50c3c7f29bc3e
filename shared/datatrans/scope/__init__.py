"""Which tables a job means, and what they are called in the target."""
