"""What the web page and the `table` commands show."""
