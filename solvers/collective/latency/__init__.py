"""Time at a message size: the simulator, and the schedules to choose among."""
