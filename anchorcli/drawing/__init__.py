"""Overlays and charts of finished results."""
