"""Problem data and readers for GPU job scheduling."""
