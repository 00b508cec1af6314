"""Annotation readers, one module per format."""
