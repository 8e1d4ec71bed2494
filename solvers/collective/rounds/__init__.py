"""Schedules in synchronous steps: exactly on small fabrics, and breadth first on large ones."""
