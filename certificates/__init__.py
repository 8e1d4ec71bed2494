"""The checker: exact arithmetic, no solver."""
