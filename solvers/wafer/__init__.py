"""Algorithms for in-switch reduction routing on wafers."""
