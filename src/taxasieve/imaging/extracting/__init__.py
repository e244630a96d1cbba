"""Finds the organisms in whole frames. It works on arrays, and knows nothing of files."""
