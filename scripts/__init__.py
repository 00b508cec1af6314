"""Maintenance of the docs."""
