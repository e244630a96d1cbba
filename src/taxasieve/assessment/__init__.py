"""Indices of communities, status classes, contrasts, and the checks that settle them."""
