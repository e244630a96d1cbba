"""The commands that score predictions."""
