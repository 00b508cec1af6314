"""The `decoding` table: the formulas between boxes and a head's outputs, one module per kind."""

from typing import TypeAlias

from anchorcli.detector.coders.corners import CornerDecoding
from anchorcli.detector.coders.deltas import DeltaDecoding
from anchorcli.detector.coders.distances import DistanceDecoding
from anchorcli.detector.coders.yolo import YoloDecoding

Decoding: TypeAlias = DeltaDecoding | CornerDecoding | DistanceDecoding | YoloDecoding
"""To add a kind, write a `@final` subclass of `Coder` and list it here."""

__all__ = ["CornerDecoding", "Decoding", "DeltaDecoding", "DistanceDecoding", "YoloDecoding"]
