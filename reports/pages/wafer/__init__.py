"""The page of a wafer, and its figures."""
