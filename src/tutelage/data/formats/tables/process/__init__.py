"""A table of a continuous process, as a historian exports it, made into one of ordinary steps."""
