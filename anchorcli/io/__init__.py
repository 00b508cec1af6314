"""Reading and writing tables, tensors and images."""
