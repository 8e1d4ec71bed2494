"""Schedules at work in real processes: `connect`, the PyTorch back end and `bench`."""
