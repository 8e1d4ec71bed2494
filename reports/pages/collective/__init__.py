"""The page of a collective, and its figures."""
