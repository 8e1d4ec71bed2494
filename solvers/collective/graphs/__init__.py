"""Flows, cuts, distances and arborescences on plain directed graphs."""
