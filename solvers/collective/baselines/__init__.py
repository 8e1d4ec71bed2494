"""The algorithms that libraries use, routed on the same fabric."""
