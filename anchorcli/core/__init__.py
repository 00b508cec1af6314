"""Detectors, their lattices and anchors, and the values that the other folders share."""
