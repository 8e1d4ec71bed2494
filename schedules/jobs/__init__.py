"""Solutions and their files for GPU job scheduling."""
