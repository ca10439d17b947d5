"""The networks, and the Policy that wraps them for use."""
