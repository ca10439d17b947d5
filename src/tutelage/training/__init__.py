"""The training loop, and its offline and online drivers."""
