"""The exact anchor boxes of an object detector, without its framework."""

__version__ = "0.1.0"
