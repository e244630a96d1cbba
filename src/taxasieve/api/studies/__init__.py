"""The two `study` commands."""
