"""Answers about a fabric itself: what it is, what limits it, and what a change would bring."""
