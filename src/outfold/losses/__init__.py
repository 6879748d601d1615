"""Loss functions and links."""
