"""Workers on Ray, which collect experience, evaluate policies and read Sources."""
