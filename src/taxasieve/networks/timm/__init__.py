"""Trunks from the timm library: their PyTorch modules, and their ONNX graphs."""
