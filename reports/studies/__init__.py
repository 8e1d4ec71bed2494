"""The stored runs of a study, and their tables."""
