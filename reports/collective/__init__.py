"""The results of collectives, as objects, text and JSON."""
