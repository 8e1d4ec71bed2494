"""The public functions for solver studies."""
