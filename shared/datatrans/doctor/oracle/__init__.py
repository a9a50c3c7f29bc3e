"""What `doctor` asks and tries on Oracle."""
