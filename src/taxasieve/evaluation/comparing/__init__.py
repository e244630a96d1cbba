"""Paired comparisons of classifiers."""
