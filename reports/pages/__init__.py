"""Figures and offline pages for solutions and studies."""
