"""Moved to `output_rules`."""

from anchorcli.detector.output_rules import AnchorCountError as AnchorCountError
