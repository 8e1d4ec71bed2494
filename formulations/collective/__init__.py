"""Models of collective throughput."""
