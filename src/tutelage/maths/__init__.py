"""Pure functions: distributions, returns and statistics."""
