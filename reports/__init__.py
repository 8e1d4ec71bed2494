"""Results explained and compared."""
