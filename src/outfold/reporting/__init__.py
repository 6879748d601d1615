"""Self-contained HTML reports, and the formatting that they share with the command line."""
