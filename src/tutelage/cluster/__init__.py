"""Work on Ray: playing, evaluating, reading and sweeping. Only these modules import it."""
