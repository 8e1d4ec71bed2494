"""All-to-all on any fabric: a first-order method over routes, and an exact finish."""
