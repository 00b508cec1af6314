"""What a YOLO's head settles, whether a YAML describes it or a checkpoint holds it."""

import re
from collections.abc import Collection
from math import lcm

from anchorcli.base.arithmetic import round_up_to
from anchorcli.configs.parsers.settings import SIDE, SIDES, SWITCH, WHOLE, Settings
from anchorcli.configs.reading import Reading

DEFAULT_SIDE = 640
MASKS = 32  # The number of mask coefficients that the decoder knows to leave aside.
ANCHOR_FREE_HEADS = re.compile(
    r"(World|YOLOE|v10|D|Dual|DualD)?Detect|(YOLOE)?(Segment|Pose|OBB)(26)?"
)
_YOLOV7_MODULES = {"IDetect", "IAuxDetect", "IKeypoint", "ISegment", "MP", "SP", "DownC"}


def start_anchored(reading: Reading, head: str, modules: Collection[str], *, plain: bool) -> None:
    """Start from YOLOv5 or YOLOv7. A `plain` head has only boxes, objectness and classes."""
    reading.start_from("yolov5" if _YOLOV7_MODULES.isdisjoint(modules) else "yolov7")
    if not plain:
        reading.leave_out(
            "decoding", f"this {head:.40} may have other outputs; the presets read finished exports"
        )


def start_anchor_free(
    reading: Reading, head: str, modules: Collection[str], settings: Settings
) -> None:
    """Start from YOLOv8 or a later model, which predict from cell centers."""
    # YOLOv10's head has the second branch too, but the rest of it is YOLOv8's.
    two_branches = head == "v10Detect" or settings.read("end2end", SWITCH, False)
    if two_branches and head != "v10Detect":
        reading.start_from("yolo26")
    else:
        reading.start_from("yolo11" if "C3k2" in modules else "yolov8")
    if two_branches:
        reading.assume(
            "a raw head that needs NMS, as the newest Ultralytics exports by default; nms=True "
            "embeds NMS, and nms=False exports the branch that is free of it",
            "nms",
        )
    if "OBB" in head or settings.read("nm", SIDE, MASKS) != MASKS:
        reading.leave_out("decoding", f"the extra outputs of {head:.40} are not modeled")
        return
    bins = settings.read("reg_max", WHOLE, 16)
    reading.tables["decoding"].pop("bins", None)
    reading.table("decoding", settings.line("reg_max"), bins=bins if bins > 1 else None)
    if "Pose" in head:
        shape, line = settings.read("kpt_shape", SIDES), settings.line("kpt_shape")
        reading.table("decoding", line, keypoints=shape[0], keypoint_values=shape[-1])
        # YOLO26's keypoints are plain offsets from the cell's center.
        gain, shift = (1, None) if head == "Pose26" else (2, -0.5)
        reading.table("decoding", keypoint_gain=gain, keypoint_shift=shift)


def assume_input(reading: Reading, strides: list[int], side: int, also: str = "") -> None:
    """Take a square input of about `side`, until training settings or the user give another."""
    multiple = lcm(32, *strides)
    side = round_up_to(side, multiple)
    reading.table("input", height=side, width=side, multiple_of=multiple)
    reading.assume(f"a {side}x{side} input{also}", "input")
