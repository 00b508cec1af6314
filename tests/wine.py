"""Skipping what Wine cannot run."""

import ctypes
import os
import sys
from importlib.util import find_spec

import pytest

_REASON = (
    "Wine's stand-in for msvcp140.dll crashes LiteRT here. "
    "Add msvcp140=n to WINEDLLOVERRIDES to use Microsoft's."
)


def _has_stand_in():
    is_wine = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")
    return is_wine and "msvcp140" not in os.environ.get("WINEDLLOVERRIDES", "")


def skip_under_wine():
    if _has_stand_in():
        pytest.skip(_REASON)


def skip_fast_kernels_under_wine():
    """From now on, a test skips at the point where it would start LiteRT's fast kernels."""
    if not _has_stand_in() or not find_spec("ai_edge_litert"):
        return
    from anchorcli.models.files import tflite_file

    real = tflite_file._interpreter

    def interpreter(data, *, fast):
        return pytest.skip(_REASON) if fast else real(data, fast=False)

    tflite_file._interpreter = interpreter
