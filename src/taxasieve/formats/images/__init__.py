"""Folders of image files, and what lies among them."""
