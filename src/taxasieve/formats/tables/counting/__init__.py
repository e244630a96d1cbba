"""The tables that users bring to counts and assessments."""
