"""Indices, contrasts, and the checks that settle them."""
