"""Rewards that are learned from demonstrations, one a module."""
