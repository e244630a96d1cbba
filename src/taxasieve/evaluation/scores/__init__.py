"""Scores and their 95% intervals."""
