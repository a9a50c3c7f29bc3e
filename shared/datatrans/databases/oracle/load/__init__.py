"""The plan of a load into Oracle, and the steps that its method is made of."""
