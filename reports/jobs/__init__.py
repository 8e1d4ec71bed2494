"""Results and comparisons for GPU job scheduling."""
