"""Paste lines for YOLOv5, YOLOv7, Ultralytics and YOLOX."""

from anchorcli.configs.levels import listed
from anchorcli.configs.paste import Change, literal, recipe_of, require
from anchorcli.detector.recipes import TableRecipe

# In Ultralytics' stock models, layer 2 has stride 4, and the head reads the last layer and those
# three and six before it. Counting from the end makes one set of rows serve all of them.
_STOCK_P2_ROWS = [
    "[-7, 1, nn.Upsample, [None, 2, 'nearest']]",
    "[[-1, 2], 1, Concat, [1]]",
    "[-1, 1, Conv, [128, 3, 1]]",
    "[[-1, -10, -7, -4], 1, Detect, [nc]]",
]


def write(change: Change) -> None:
    """The `anchors` key, the head's last rows if the strides changed, and the command line."""
    detector = change.detector
    groups = recipe_of(detector, TableRecipe, "pixels").wh
    require(len(set(detector.per_cell)) == 1)
    rows = [f"  - {literal([side for pair in group for side in pair])}" for group in groups]
    change.write("the model's YAML", ["anchors:", *rows])
    if change.restrides():
        if rows := _head_rows(change, "nc, anchors"):
            form = "    {}," if change.details["bracketed"] else "  - {}"
            change.write("head, in place of its last row", map(form.format, rows))
        else:
            change.say(
                "Strides are not a setting: the last layer has to read maps of stride "
                f"{listed(detector.grid.strides)}. models/hub has YAMLs with P2 and P6 levels."
            )
    change.settings("the hyp file", "{}: {}", {"matching.max_ratio": "anchor_t"})
    change.say(
        "Train with --cfg MODEL.yaml --noautoanchor, and without an anchors key in the hyp "
        "file. Otherwise training takes the anchors of --weights, or computes its own."
    )
    if change.resizes():
        _size(change, "the options of train.py and detect.py", "#   --img {}")
    names = {"scores.min": "conf-thres", "nms.iou": "iou-thres", "nms.max_detections": "max-det"}
    change.settings("the options of detect.py", "#   --{} {}", names)


def ultralytics(change: Change) -> None:
    """The head's last rows if the strides changed, and the arguments of the `yolo` command."""
    require(not change.detector.recipe.has_sizes)
    strides = list(change.detector.grid.strides)
    if change.restrides():
        stock = change.before.get("grid.strides") == [8, 16, 32] and strides == [4, 8, 16, 32]
        # A file that shows its layers may have another head than the stock rows would give it.
        unseen = "bracketed" not in change.details
        if rows := _head_rows(change, "nc") or (_STOCK_P2_ROWS if stock and unseen else []):
            place = "a copy of the model's YAML, in place of its last row"
            change.write(place, map("  - {}".format, rows))
            change.say(
                "Train with model=COPY pretrained=WEIGHTS. The copy's name sets the scale, as in "
                "yolo11s-p2.yaml. For yolov8 and yolo26, Ultralytics has such a file."
            )
        else:
            change.say(
                f"The model's last layer has to read maps of stride {listed(strides)}. "
                "Ultralytics' yolov8-p2.yaml and yolov8-p6.yaml show the layers to add."
            )
    if change.resizes() or not change.parts:
        _size(change, "the arguments of yolo train, val, predict and export", "imgsz={}")
    names = {"scores.min": "conf", "nms.iou": "iou", "nms.max_detections": "max_det"}
    change.settings("the arguments of yolo val, predict and export", "{}={}", names)


def yolox(change: Change) -> None:
    """The attributes of an experiment."""
    require(len(change.detector.base_anchors[0]) == 1)
    place, shape = "the experiment's __init__", literal(change.detector.input.shape, "()")
    lines = [f"self.input_size = self.test_size = {shape}"]
    if change.resizes():
        sides = change.after.get("training.sizes", [change.detector.input.height])
        ends = [sides["min"], sides["max"]] if isinstance(sides, dict) else [min(sides), max(sides)]
        lines.append(f"self.random_size = {literal([end // 32 for end in ends], '()')}")
    change.write(place, lines)
    change.settings(place, "self.{} = {}", {"scores.min": "test_conf", "nms.iou": "nmsthre"})
    loader = "the TrainTransform of MosaicDetection, in get_data_loader"
    change.settings(loader, "{}={},", {"training.max_boxes": "max_labels"})
    if change.restrides():
        change.say(
            f"YOLOPAFPN has to make maps of stride {listed(change.detector.grid.strides)}, and "
            "YOLOXHead's strides and in_channels have to list them."
        )


def _size(change: Change, place: str, form: str) -> None:
    shape = change.detector.input.shape
    change.write(place, [form.format(max(shape))])
    if shape.height != shape.width:
        change.say(f"Training takes only the longer side. Export at {shape}.")


def _head_rows(change: Change, arguments: str) -> list[str]:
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
    reads = [maps[stride] for stride in wanted]
    return [*rows, f"[{reads}, 1, {change.details['head']}, [{arguments}]]"]
