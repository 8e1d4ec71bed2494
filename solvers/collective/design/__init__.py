"""How the optimum changes with the fabric: failures, wider links and new cables."""
