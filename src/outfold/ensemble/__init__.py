"""Ensemble weights and the balance of totals."""
