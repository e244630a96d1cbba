"""Fine-tuning in PyTorch: one loop, and a module for each way of using it."""
