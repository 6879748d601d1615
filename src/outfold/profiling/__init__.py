"""Descriptive statistics of a table, for reports."""
