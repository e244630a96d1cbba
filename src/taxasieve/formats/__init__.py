"""Readers and writers for other people's files."""
