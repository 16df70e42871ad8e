"""The PyTorch reference models."""
