"""The ways to load a table. `actions.choose_method` says which one a load takes."""
