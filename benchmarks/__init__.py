"""Timings beside peers. See `__main__.py` for what a module provides."""
