"""The study of losses and sampling for imbalanced classes."""
