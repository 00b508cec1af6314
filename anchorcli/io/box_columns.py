"""Moved to `anchorcli.io.box_files`."""

from anchorcli.io.box_files import box_columns

__all__ = ["box_columns"]
