"""What `doctor` asks and tries on PostgreSQL."""
