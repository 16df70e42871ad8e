"""Sending stored events on, at least once."""
