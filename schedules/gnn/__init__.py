"""Solutions and their files for split-parallel GNN training."""
