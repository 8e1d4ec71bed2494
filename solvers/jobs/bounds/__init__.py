"""Finds the prices and cuts that bound every schedule."""
