"""Errors, safe output, locks, progress and threads."""
