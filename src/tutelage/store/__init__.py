"""The run folder: checkpoints, the log and recorded experience."""
