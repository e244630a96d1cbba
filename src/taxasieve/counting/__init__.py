"""From predictions to counts and concentrations with 95% intervals."""
