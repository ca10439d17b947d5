"""Collecting experience: acting in environments while a learner trains."""
