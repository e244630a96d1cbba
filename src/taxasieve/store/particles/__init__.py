"""What `extract` finds, and a person's corrections to it."""
