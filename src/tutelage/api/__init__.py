"""The functions that Python users call, and the command line with them.

They import JAX only when they come to need it.
"""
