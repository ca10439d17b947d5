"""From settings to the stages of a run, and seeing them through."""
