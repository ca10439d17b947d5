"""The words that every other layer speaks: episodes, spaces, parts and errors."""
