"""The checker for GPU job scheduling."""
