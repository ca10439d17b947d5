"""A person's own table, and CSV."""
