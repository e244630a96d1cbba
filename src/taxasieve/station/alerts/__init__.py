"""Which alerts stand, what is said of them, and how that is delivered."""
