"""The search for the program that `export` writes."""
