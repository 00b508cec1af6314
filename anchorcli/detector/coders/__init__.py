"""The formulas between boxes and a head's outputs, one module per kind."""
