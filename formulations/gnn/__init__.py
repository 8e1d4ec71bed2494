"""Models for split-parallel GNN training."""
