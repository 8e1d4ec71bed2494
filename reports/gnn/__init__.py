"""Results and comparisons for split-parallel GNN training."""
