"""COCO's matching at IoU 0.5 as a plain loop, and scenes that are full of ties."""

import numpy as np


def iou(a, b):
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    if width <= 0 or height <= 0:
        return 0
    return width * height / (a[2] * a[3] + b[2] * b[3] - width * height)


def found_ids(annotations, results, cap=None):
    """The ids of the annotations that are found, crowds aside."""
    groups, found = {}, set()
    for result in sorted(results, key=lambda result: -result["score"]):
        groups.setdefault((result["image_id"], result["category_id"]), []).append(result)
    for key, group in groups.items():
        own = [a for a in annotations if (a["image_id"], a["category_id"]) == key]
        for result in group[:cap]:
            best, choice = 0.5, None
            for box in own:
                free = not box["iscrowd"] and box["id"] not in found
                if free and (overlap := iou(result["bbox"], box["bbox"])) >= best:
                    best, choice = overlap, box["id"]
            found.add(choice)
    return found - {None}


def tied_scene(seed, images=6):
    """A COCO file and results on a coarse grid, with few scores, crowds and a crowded image."""
    random, annotations, results = np.random.default_rng(seed), [], []
    step = [8, 7.3, 10.1][seed % 3]

    def spelled(cells):
        return (cells * step + 0.1 * (seed % 2)).round(2).tolist()

    for image in range(1, images + 1):
        for _ in range(90 if image == 1 else random.integers(1, 12)):
            cells = np.r_[random.integers(1, 7, 2), random.integers(2, 7, 2)]
            keys = {"image_id": image, "category_id": 1 if random.random() < 0.8 else 3}
            box = {"bbox": spelled(cells), "area": 1, "iscrowd": int(random.random() < 0.1)}
            annotations.append({"id": len(annotations) + 1, **keys, **box})
            for _ in range(random.integers(1, 4)):
                moved = cells + random.integers(-1, 2, 4) * (random.random(4) < 0.3)
                results.append({**keys, "bbox": spelled(moved), "score": random.integers(4) / 4})
    random.shuffle(annotations)
    random.shuffle(results)
    file = {
        "images": [
            {"id": k, "file_name": f"{k}.jpg", "height": 200, "width": 200}
            for k in range(1, images + 1)
        ],
        "annotations": annotations,
        "categories": [{"id": 1, "name": "cat"}, {"id": 3, "name": "dog"}],
    }
    return file, results


def in_dataset_order(file):
    """The ids of the annotations that a dataset keeps, in the order of its boxes."""
    place = {image["id"]: k for k, image in enumerate(file["images"])}
    kept = [box for box in file["annotations"] if not box["iscrowd"]]
    return [box["id"] for box in sorted(kept, key=lambda box: place[box["image_id"]])]
