"""Superseded by the package itself."""

from anchorcli.detector.recipes import *  # noqa: F403
