"""Linear and integer programs, each beside its decoder."""
