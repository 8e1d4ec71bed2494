"""A program for each rank, run on real arrays in one process or in many."""
