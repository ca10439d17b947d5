"""Logs of a continuous process, such as a plant: formulas, signals, and what the log can show."""
