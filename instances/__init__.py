"""Problem data: immutable types, presets and readers of users' files."""
