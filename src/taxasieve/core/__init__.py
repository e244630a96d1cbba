"""Types and functions that every layer shares."""
