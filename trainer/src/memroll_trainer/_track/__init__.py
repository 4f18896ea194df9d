"""Feeds TensorBoard and Weights & Biases from a run folder's files. It never imports PyTorch."""
