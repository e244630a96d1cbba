"""Finds the organism in an image, and measures its size and volume."""
