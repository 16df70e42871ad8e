"""Accuracy, under one protocol."""
