"""The methods that solve a linear or integer program, whole or by generation."""
