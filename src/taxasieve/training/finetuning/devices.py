"""Where PyTorch trains."""

import torch


def best_device() -> str:
    """An NVIDIA GPU, an Apple one, or else the CPU."""
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
