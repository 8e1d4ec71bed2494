"""How a study loads and solves the instances of each problem family."""
