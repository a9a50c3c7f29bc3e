"""How a load gets past the keys and checks of a table that exists."""
