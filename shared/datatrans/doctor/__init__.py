"""`doctor`, which says what a login gets from its server, and tries the product's own code there."""
