"""Data checks: target leakage, duplicates, dependent rows and drift, and the split that follows from them."""
