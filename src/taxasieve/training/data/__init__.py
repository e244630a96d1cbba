"""Labelled images, their checks and their splits."""
