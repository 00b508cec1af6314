"""Working out, from a sample, how a model's outputs are to be read. All guessing is here."""
