"""Corrects counts for a changed mix of taxa that look as they did in training."""
