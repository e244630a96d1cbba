"""What follows from counts: concentrations, biomass, shares and alert levels."""
