"""Feature importance and effects."""
