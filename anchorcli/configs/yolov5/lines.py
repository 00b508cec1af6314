"""Paste lines for YOLOv5 and YOLOv7."""

from anchorcli.configs.levels import listed
from anchorcli.configs.paste import Change, literal, recipe_of, require
from anchorcli.detector.recipes import TableRecipe


def write(change: Change) -> None:
    """The `anchors` key, the head's last rows if the strides changed, and the command line."""
    detector = change.detector
    groups = recipe_of(detector, TableRecipe, "pixels").wh
    require(len(set(detector.per_cell)) == 1)
    rows = [f"  - {literal([side for pair in group for side in pair])}" for group in groups]
    change.write("the model's YAML", ["anchors:", *rows])
    if change.restrides():
        if rows := _head_rows(change):
            change.write("head, in place of its last row", rows)
        else:
            change.say(
                "Strides are not a setting: the last layer has to read maps of stride "
                f"{listed(detector.grid.strides)}. models/hub has YAMLs with P2 and P6 levels."
            )
    change.settings("the hyp file", "{}: {}", {"matching.max_ratio": "anchor_t"})
    size = f" --img {max(detector.input.shape)}" if change.resizes() else ""
    change.say(
        f"Train with --cfg MODEL.yaml --noautoanchor{size}, and without an anchors key in the hyp "
        "file. Otherwise training takes the anchors of --weights, or computes its own."
    )
    if size and len(set(detector.input.shape)) > 1:
        change.say(f"Training takes only the longer side. Export at {detector.input.shape}.")
    names = {"scores.min": "conf-thres", "nms.iou": "iou-thres", "nms.max_detections": "max-det"}
    change.settings("the options of detect.py", "#   --{} {}", names)


def _head_rows(change: Change) -> list[str]:
    """Layers that make the missing maps from the head's own, and then the head; if possible."""
    layers, wanted = change.details.get("layers"), change.detector.grid.strides
    if not layers:
        return []
    maps = {layers[number]: number % len(layers) for number in change.details["reads"]}
    rows: list[str] = []
    while min(wanted) < (finest := min(maps)) and finest / 2 in layers:
        lateral = max(number for number, stride in enumerate(layers) if stride == finest / 2)
        rows += [
            f"[{maps[finest]}, 1, nn.Upsample, [None, 2, 'nearest']]",
            f"[[-1, {lateral}], 1, Concat, [1]]",
            "[-1, 1, Conv, [128, 3, 1]]",
        ]
        maps[finest / 2] = len(layers) + len(rows) - 1
    while max(wanted) > (coarsest := max(maps)):
        rows.append(f"[{maps[coarsest]}, 1, Conv, [1024, 3, 2]]")
        maps[coarsest * 2] = len(layers) + len(rows) - 1
    if not maps.keys() >= set(wanted):
        return []
    rows.append(
        f"[{[maps[stride] for stride in wanted]}, 1, {change.details['head']}, [nc, anchors]]"
    )
    if change.details["bracketed"]:
        return [f"    {row}," for row in rows]
    return [f"  - {row}" for row in rows]
