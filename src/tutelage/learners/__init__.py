"""One learning method a module."""
