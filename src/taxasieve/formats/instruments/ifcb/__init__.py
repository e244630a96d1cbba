"""Imaging FlowCytobot (IFCB) files: raw bins, manual annotations and class scores."""
