"""Proofs in the formats of public checkers: VIPR, and DIMACS with DRAT and LRAT."""
