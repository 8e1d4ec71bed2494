"""Models for GPU job scheduling."""
