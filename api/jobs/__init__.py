"""The public functions for GPU job scheduling."""
