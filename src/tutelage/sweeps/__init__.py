"""Sweeps over settings, whose trials run on Ray Tune."""
