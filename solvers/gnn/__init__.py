"""Algorithms for split-parallel GNN training."""
