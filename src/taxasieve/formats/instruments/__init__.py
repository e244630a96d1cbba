"""Readers of each instrument's own files."""
