"""Ways to turn a policy into behaviour, one a module."""
