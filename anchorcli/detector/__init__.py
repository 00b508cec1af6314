"""A detector's settings, and the lattice and anchors that follow from them."""
