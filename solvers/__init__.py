"""Solver back ends and combinatorial algorithms. Nothing here is trusted."""
