"""Splitters, early stopping, racing and decision thresholds."""
