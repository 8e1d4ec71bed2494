"""Other people's solvers: through Pyomo and CVXPY, HiGHS kept warm, and branching with a proof."""
