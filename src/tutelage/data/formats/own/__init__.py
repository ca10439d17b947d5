"""Our own dataset format."""
