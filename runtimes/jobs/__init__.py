"""Execution for GPU job scheduling."""
