"""The public functions for collectives."""
