"""Problem data and readers for in-switch reduction routing on wafers."""
