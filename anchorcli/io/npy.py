"""Moved to `anchorcli.io.tensors`."""

from anchorcli.io.tensors import npy_header, parse_npy, write_npy
from anchorcli.io.tensors import read_tensor as read_npy

__all__ = ["npy_header", "parse_npy", "read_npy", "write_npy"]
