"""The public functions for split-parallel GNN training."""
