"""The steps of `count`: samples, expert labels, tallies, audits and concentrations."""
