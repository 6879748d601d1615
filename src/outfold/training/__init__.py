"""Cross-validation and the refit, from a dataset to a finished model."""
