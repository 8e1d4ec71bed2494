"""Problem data and readers for split-parallel GNN training."""
