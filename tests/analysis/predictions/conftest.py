import json

import numpy as np
import pytest

import anchorcli

CLASSES = ["car", "bus", "van"]


class Scene:
    """Boxes apart from each other in 480x640 images, some of them too thin for any anchor."""

    def __init__(self, folder, images=120):
        random, count = np.random.default_rng(0), 12 * images
        cell = np.stack(np.divmod(np.arange(count) % 12, 3), 1) * 160
        self.thin = random.random(count) < 0.5
        sides = random.uniform(30, 44, (count, 1)) * np.where(self.thin[:, None], [3, 1 / 3], 1)
        corner = cell + random.random((count, 2)) * (158 - sides)
        self.xywh, self.image = np.hstack([corner, sides]).round(2), np.arange(count) // 12
        self.label, self.folder = random.integers(3, size=count), folder
        self.path = folder / "instances.json"
        file = {
            "images": [
                {"id": 500 - k, "file_name": f"{k:04d}.jpg", "height": 480, "width": 640}
                for k in range(images)
            ],
            "annotations": self.results(),
            "categories": [{"id": k + 1, "name": name} for k, name in enumerate(CLASSES)],
        }
        self.path.write_text(json.dumps(file))
        self.coverage = self.covering(anchorcli.read_dataset(self.path))

    def covering(self, dataset):
        return anchorcli.coverage(anchorcli.load("torchvision-retinanet"), dataset)

    def results(self, keep=slice(None), **changed):
        columns = {"image_id": 500 - self.image, "category_id": self.label + 1, "bbox": self.xywh}
        columns |= {"score": np.full(len(self.image), 0.9), **changed}
        rows = zip(*(np.asarray(column)[keep].tolist() for column in columns.values()), strict=True)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def yolo_files(self, folder, keep=slice(None), score=" 0.9", scale=(640, 480, 640, 480)):
        folder.mkdir(parents=True)
        corner, sides = self.xywh[:, :2], self.xywh[:, 2:]
        values = np.hstack([corner + sides / 2, sides]) / scale
        for row in np.arange(len(values))[keep]:
            with (folder / f"{self.image[row]:04d}.txt").open("a") as file:
                print(self.label[row], *values[row].round(6), end=f"{score}\n", file=file)
        return folder


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"))
