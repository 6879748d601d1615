"""The implementation of the steps, and the pipeline that fits them."""
