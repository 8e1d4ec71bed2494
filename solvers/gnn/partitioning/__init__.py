"""Multilevel partitions, and the local searches that balance and refine them."""
