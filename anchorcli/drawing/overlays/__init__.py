"""Boxes and anchors drawn over an image."""
