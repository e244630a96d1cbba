"""The order in which individuals are shown, and the index behind it."""
