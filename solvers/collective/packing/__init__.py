"""From capacities to the trees that fill them: peeling, and ForestColl's algorithm."""
