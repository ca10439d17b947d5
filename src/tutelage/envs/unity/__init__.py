"""A live Unity game, through ML-Agents' communicator protocol."""
