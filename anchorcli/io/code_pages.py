"""Moved to `anchorcli.io.text`."""

from anchorcli.io.text import decode

__all__ = ["decode"]
