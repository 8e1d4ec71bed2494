"""Ruin and recreate on trees of a limited height, under Lagrangian link prices."""
