"""Finding the faults of recordings, and mending them."""
