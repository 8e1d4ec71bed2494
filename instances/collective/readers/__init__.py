"""Readers of users' files. `formats` tells which one a fabric's file needs."""
