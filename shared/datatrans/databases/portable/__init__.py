"""Tables and rows in no one engine's terms. Every source offers them, and every target takes them."""
