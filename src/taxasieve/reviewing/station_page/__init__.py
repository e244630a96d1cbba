"""What the station page shows: its headline, the readings of a period, and their plots."""
