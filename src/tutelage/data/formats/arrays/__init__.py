"""Formats that are a few named arrays, mostly in an HDF5 or npz file."""
