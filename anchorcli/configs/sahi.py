"""Lines that slice a dataset into tiles with SAHI, and that run a model on tiles."""

from anchorcli.base.text import printable, shell_word
from anchorcli.configs.paste import Snippet, comment, joined

# SAHI's name for each framework whose models it runs, and whether it needs the config too.
_MODEL_TYPES = {
    "detectron2": "detectron2 --model_config_path CONFIG",
    "mmdetection": "mmdet --model_config_path CONFIG",
    "ultralytics": "ultralytics",
    "yolov5": "yolov5",
}

# SAHI slices only COCO files. This keeps a YOLO dataset's folders, and so its splits.
_YOLO_SCRIPT = """\
from pathlib import Path
import numpy as np
from sahi.slicing import get_slice_bboxes
from sahi.utils.cv import IMAGE_EXTENSIONS, read_image_as_pil
for path in [p for p in Path().rglob("*") if p.suffix.lower() in IMAGE_EXTENSIONS]:
    image = read_image_as_pil(str(path))
    labels = Path(*("labels" if p == "images" else p for p in path.parts))
    labels, boxes = labels.with_suffix(".txt"), []
    for row in labels.read_text().splitlines() if labels.exists() else []:
        if row.strip():
            xy = np.array(row.split()[1:], float).reshape(-1, 2) * image.size
            xy = xy[0] + np.outer([-0.5, 0.5], xy[1]) if len(xy) == 2 else xy
            boxes.append((row.split()[0], np.array([xy.min(0), xy.max(0)])))
    for tile in get_slice_bboxes(*image.size[::-1], {side}, {side}, False, {overlap}, {overlap}):
        size, rows = np.subtract(tile[2:], tile[:2]), []
        for label, box in boxes:
            a, b = (box - tile[:2]).clip(0, size)
            if np.prod(b - a) > 0.1 * np.prod(box[1] - box[0]):
                rows.append([label, *(a + b) / 2 / size, *(b - a) / size])
        name = f"{{path.stem}}_{{tile[0]}}_{{tile[1]}}"
        out = [Path("../tiles", p.with_stem(name)) for p in (path, labels)]
        for p in out:
            p.parent.mkdir(parents=True, exist_ok=True)
        image.crop(tile).save(out[0], quality=95)
        np.savetxt(out[1], rows, "%s")"""


def slicing_lines(
    side: int, overlap: float, dataset_format: str, file_name: str, framework: str | None
) -> Snippet:
    """For square tiles. The lines are run in the dataset's folder, so they hold no path."""
    if dataset_format == "yolo":
        script = _YOLO_SCRIPT.format(side=side, overlap=f"{overlap:g}").splitlines()
        parts = [
            Snippet("a Python script, run in the dataset's folder", script),
            Snippet("", comment("Train on ../tiles, with a copy of data.yaml that points there.")),
        ]
    else:
        coco = dataset_format == "coco"
        file = shell_word(printable(file_name)) if coco and file_name else "COCO.json"
        convert = [] if coco else comment("SAHI slices only COCO files, so convert it first.")
        command = (
            f"sahi coco slice --image_dir IMAGES --dataset_json_path {file} "
            f"--slice_size {side} --overlap_ratio {overlap:g} --output_dir tiles"
        )
        parts = [Snippet("a terminal, in the dataset's folder", [*convert, command])]
    if model := _MODEL_TYPES.get(framework or ""):
        command = (
            f"sahi predict --model_type {model} --model_path WEIGHTS --source IMAGES "
            f"--slice_height {side} --slice_width {side} "
            f"--overlap_height_ratio {overlap:g} --overlap_width_ratio {overlap:g}"
        )
        return joined([*parts, Snippet("a terminal, for inference", [command])])
    own = "For inference, wrap the model in a sahi.DetectionModel for get_sliced_prediction."
    return joined([*parts, Snippet("", comment(own))])
