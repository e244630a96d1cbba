"""Probabilities and thresholds, set from held-out images."""
