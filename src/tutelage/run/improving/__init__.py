"""The plan that starts from a clone and improves on it, and the verdict on whether it did."""
