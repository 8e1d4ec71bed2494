"""Pyomo models and CVXPY problems, read back in exact arithmetic with what users have added."""
