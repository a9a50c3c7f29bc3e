"""Serving live runs: polling, dispatching and ending them."""
