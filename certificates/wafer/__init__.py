"""The checker for in-switch reduction routing on wafers."""
