"""Monitoring of a model by period: the stability of its score and inputs, and its performance."""
