"""A simulator that is fitted to a plant's log. Only `environment` needs JAX."""
