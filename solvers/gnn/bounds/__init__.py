"""Finds the proofs of lower bounds on the cut."""
