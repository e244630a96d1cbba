"""Scores and compares predictions, and writes the report."""
