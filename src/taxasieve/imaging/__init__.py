"""From pixels to what a network sees, and to sizes."""
