"""Offline pages, figures and tables. Only `drawing` and the modules that draw need the extra."""
