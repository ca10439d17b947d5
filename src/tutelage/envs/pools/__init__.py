"""EnvPool, as the twin of a Gymnasium environment or as the environment itself."""
