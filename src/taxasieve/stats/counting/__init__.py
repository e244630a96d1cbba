"""From class probabilities to counts and concentrations with 95% intervals."""
