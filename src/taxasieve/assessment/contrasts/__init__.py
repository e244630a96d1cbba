"""Whether taxa and indices differ between two sets of samples."""
