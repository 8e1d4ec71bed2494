"""Mends a schedule after a fault, and changes little else."""
