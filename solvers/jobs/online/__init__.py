"""Queue policies, placement rules, and the simulator that runs them."""
