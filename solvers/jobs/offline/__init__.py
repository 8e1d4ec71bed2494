"""Searches for good schedules, knowing every job in advance."""
