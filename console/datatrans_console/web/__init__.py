"""The web page, and Flower."""
