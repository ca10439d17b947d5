"""Runs in a Unity game."""
