"""Baselines, summaries and comparisons for collectives."""
