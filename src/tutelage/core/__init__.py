"""The types that all other layers share: episodes, spaces, parts and errors."""
