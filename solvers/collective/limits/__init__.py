"""Schedules within a limit on height, on peers or on chunks."""
