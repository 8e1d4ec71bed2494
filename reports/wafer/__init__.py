"""Results and comparisons for in-switch reduction routing on wafers."""
