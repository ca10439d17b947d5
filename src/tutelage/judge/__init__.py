"""Telling how good a policy is."""
