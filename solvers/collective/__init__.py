"""Bounds and tree packing for collectives."""
