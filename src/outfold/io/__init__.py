"""Reading and writing tables and files, with one module for each format."""
