"""Finds a fabric's symmetry from its graph, and solves for one root of each orbit."""
