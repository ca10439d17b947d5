"""Judging a policy against a plant's incumbent controller, in models that are fitted to its log."""
