"""Diagnostics of predictions."""
