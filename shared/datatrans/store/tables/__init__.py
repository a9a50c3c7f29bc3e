"""What is known of the users' tables, beside their transfers."""
