"""Solutions and their files for in-switch reduction routing on wafers."""
