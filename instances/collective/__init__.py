"""Fabrics, and the collectives to be run on them."""
