"""What holds for every format, on seeded scenes."""

import json
import random

import pytest

import anchorcli
from anchorcli.datasets.formats import TITLES
from tests.datasets import writers

pytestmark = [pytest.mark.parametrize("form", TITLES), pytest.mark.parametrize("seed", range(2))]


@pytest.mark.parametrize("given_as", ["ids from names", "file names", "yolo"])
def test_the_labels_themselves_are_all_found_as_predictions(tree, tmp_path, form, seed, given_as):
    images = writers.scene(seed)
    dataset = anchorcli.read_dataset(tree(writers.written(form, images)))
    predictions = [
        {"image_id": int(name) if name.isdigit() else name, "bbox": [x, y, right - x, bottom - y]}
        | {"category_id": label, "score": 0.9}
        | ({"file_name": f"{name}.png"} if given_as == "file names" else {})
        for name, objects in images.items()
        for label, x, y, right, bottom in objects
    ]
    count, classes = len(predictions), None
    if given_as == "yolo":
        files = writers.per_image(images, "../run/{}.txt", lambda *o: writers.yolo_row(*o) + " 0.9")
        predictions = tree(files).parent / "run"
        classes = writers.CLASSES if form == "visdrone" else None  # It has eleven of its own.
    result = anchorcli.coverage(anchorcli.load("yolov5"), dataset)
    assert dataset.format == form
    assert anchorcli.recall(result, predictions, classes=classes).total == (count, count)


def strays(seed):
    """What gathers in a dataset's folder, with a small sample in every format."""
    scored = [
        {"image_id": k, "file_name": f"t{k}.jpg", "bbox": [1] * 4, "score": 1} for k in range(30)
    ]
    files = {
        "README.txt": "Labeled in May 2021. See example.jpg.",
        "notes.txt": "Check these again:\n1 2 and 3",
        "anchors.txt": "10,13, 16,30, 33,23",
        "empty.txt": "",
        "todo.txt": "".join(f"t{k}.jpg\n" for k in range(30)),
        "results.csv": "epoch,loss,precision,recall\n" + "1,0.5,0.4,0.3\n" * 50,
        "sample_submission.csv": "image,x1,y1,x2,y2\n"
        + "".join(f"t{k}.jpg,1,2,3,4\n" for k in range(30)),
        "predictions.json": json.dumps(scored),
        "package.json": {"name": "tool", "version": "1.0"},
        "workspace.xml": "<project/>",
        "hyp.yaml": "lr0: 0.01",
        "coco.yaml": "train: ../coco/train2017\nnames: [a, b]",
        "budget.xlsx": b"PK\3\4\0",
        "trained_weights.h5": b"\0\1",
        "Thumbs.db": b"\0\1",
    }
    files |= {f"unlabeled/t{k}.png": (9, 9) for k in range(20)}
    files |= {f"runs/detect/exp/labels/t{k}.txt": "0 .5 .5 .1 .1 .9" for k in range(20)}
    sample = {"demo": writers.scene(seed).popitem()[1]}
    for form in random.Random(seed).sample(list(TITLES), 6):
        files |= {f"{form}/{k}": v for k, v in writers.written(form, sample).items()}
    files["instances_demo.json"] = writers.coco({"other": sample["demo"]})["annotations.json"]
    return files


def objects(dataset):
    return {
        (*box, dataset.classes[k])
        for box, k in zip(dataset.boxes.round(3).tolist(), dataset.label, strict=True)
    }


def test_stray_files_never_shrink_what_is_read(tree, form, seed):
    files, choose = (
        writers.written(form, writers.scene(seed)),
        random.Random(f"{form}{seed}").choice,
    )
    before = anchorcli.read_dataset(tree(files))
    homes = sorted({"", *(name.rpartition("/")[0] + "/" for name in files if "/" in name)})
    litter = {
        ("" if "/" in name else choose(homes)) + name: each for name, each in strays(seed).items()
    }
    after = anchorcli.read_dataset(tree(litter))
    assert objects(after) >= objects(before)
    assert set(after.names) >= set(before.names)
