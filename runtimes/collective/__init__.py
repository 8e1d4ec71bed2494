"""Lowering and execution of collective schedules."""
