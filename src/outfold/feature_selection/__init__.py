"""Filter, wrapper, embedded and shadow-feature selection."""
