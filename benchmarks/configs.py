"""`grid -c FILE` against `grid -p NAME`, as whole processes, for each kind of config."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ANCHORCLI, SCRATCH, Comparison, process

SAMPLES = Path(__file__).parents[1] / "docs/samples"
PRESETS = {
    "two-levels.yaml": "yolov5",
    "two-levels.cfg": "yolov3",
    "pipeline.config": "tf-ssd-mobilenet",
    "palms.pbtxt": "mediapipe-palm",
    "anchors.ini": "keras-retinanet",
    "d2-wide.yaml": "detectron2-retinanet",
    "mmdet_small.py": "mmdet-retinanet",
}
# What is repeated, after which text, to make a sample as long as the longest stock configs.
FILLERS = {
    "two-levels.yaml": ("[nc, anchors]]\n", "unused_{}: [-1, 1, Conv, [64, 3, 1]]\n", 200),
    "two-levels.cfg": ("num=4\n", "[convolutional]\nfilters={}\nsize=3\nstride=1\npad=1\n", 300),
    "pipeline.config": ("\n}\n", "train_config {{ optimizer {{ rate: {} decay: 0.9 }} }}\n", 100),
    "mmdet_base.py": ("True)]\n", "hook_{} = dict(type='Hook', every=[1, 2], by=dict(a=0))\n", 200),
}


def lengthened(name: str) -> Path:
    mark, filler, count = FILLERS[name]
    before, _, after = (SAMPLES / name).read_text().rpartition(mark)
    path = SCRATCH / f"long-{name}"
    path.write_text(before + mark + "".join(map(filler.format, range(count))) + after)
    return path


def run() -> Iterator[Comparison]:
    files = {SAMPLES / name: preset for name, preset in PRESETS.items()}
    files |= {lengthened(name): PRESETS.get(name, "mmdet-retinanet") for name in FILLERS}
    for path, preset in files.items():
        ours = process(ANCHORCLI, "grid", "-c", path, repeats=9).seconds
        theirs = process(ANCHORCLI, "grid", "-p", preset, repeats=9).seconds
        yield Comparison(f"`grid -c {path.name}`", ours, f"`grid -p {preset}`", theirs)
