"""Execution for split-parallel GNN training."""
