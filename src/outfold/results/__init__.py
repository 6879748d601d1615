"""The results that reports are made from."""
