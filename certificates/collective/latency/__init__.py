"""Lower bounds on the time that a collective takes, and on its steps."""
