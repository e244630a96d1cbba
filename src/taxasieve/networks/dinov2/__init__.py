"""DINOv2-small (Oquab and others 2024) as a trunk, without PyTorch."""
