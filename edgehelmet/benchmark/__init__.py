"""Timing, and the report."""
