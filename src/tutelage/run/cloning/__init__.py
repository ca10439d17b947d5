"""Which clone suits some demonstrations, and how large it should be."""
