"""Typed tables, their schema, and the parsing of values."""
