"""Solutions as data, their file format and their cost in time."""
