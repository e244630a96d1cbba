"""Compares methods by training each of them several times."""
