"""The learners and their registry."""
