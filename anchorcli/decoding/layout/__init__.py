"""Working out how a model's outputs are laid out."""
