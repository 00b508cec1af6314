"""Annotation readers, a module per format."""
