"""Automatic encodings and the search for derived features."""
