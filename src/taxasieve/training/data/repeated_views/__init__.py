"""Finds images that show one animal several times, where nobody has named the specimens."""
