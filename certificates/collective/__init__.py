"""Checks of collective schedules and of the bounds that come with them."""
