"""The race to 90% on Hopper from 100 transitions: what both sides are given."""

ENV = "Hopper-v4"
THIN = 20
TARGET = 0.9 * 3718
EPISODES = 5
"""Of each evaluation. Their time counts for neither side."""
