"""Runs a stored model on images, without PyTorch."""
