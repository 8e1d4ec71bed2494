"""Mini-batches: drawing them, splitting them between parts, and counting their cost."""
