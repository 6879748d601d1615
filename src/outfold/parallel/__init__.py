"""Executors, resource limits and the time budget."""
