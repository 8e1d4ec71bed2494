"""Schedules turned into per-rank programs, and what executes them."""
