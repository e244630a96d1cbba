"""Reviewed labels and chosen images, for other tools."""
