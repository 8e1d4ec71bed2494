"""Algorithms for GPU job scheduling."""
