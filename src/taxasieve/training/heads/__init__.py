"""Heads: the small networks that learn a user's taxa from a trunk's features, in NumPy."""
