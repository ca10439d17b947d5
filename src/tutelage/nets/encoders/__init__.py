"""Deep image encoders: a residual one of our own, and pretrained ones."""
