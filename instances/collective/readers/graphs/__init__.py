"""Whole fabrics, in the general formats for graphs and in those of simulators."""
