"""The checker for split-parallel GNN training."""
