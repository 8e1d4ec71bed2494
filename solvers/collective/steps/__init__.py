"""Makers of step schedules: algorithms along the axes of a grid, gossip, and merged trees."""
