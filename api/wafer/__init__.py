"""The public functions for in-switch reduction routing on wafers."""
