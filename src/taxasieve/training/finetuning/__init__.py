"""The only code that imports PyTorch: networks, losses, the loop and export."""
