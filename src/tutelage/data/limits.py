"""Limits on the memory that reading a file may take. Each limit lies well above real use."""

MAX_UNPACKED_BYTES = 8 * 2**30
"""All that one compressed file may unpack to."""

MAX_LINE_BYTES = 512 * 2**20
"""One line of text, one record, or one unpacked column of a line."""
