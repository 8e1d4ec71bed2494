"""A training job apart from any fabric: its parallel groups, its model, and what it sends."""
