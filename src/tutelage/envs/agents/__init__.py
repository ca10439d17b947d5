"""Environments whose agents come, go and decide at their own times."""
