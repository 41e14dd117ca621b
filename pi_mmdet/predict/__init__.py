"""Run any detector on images, and keep what it found. PyTorch is imported only when a model needs it."""
