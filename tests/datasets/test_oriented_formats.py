"""Every format that can hold a rotated box gives the upright box around its corners."""

import json

import numpy as np
import pytest

from anchorcli.datasets.reading import read_dataset

HEIGHT, WIDTH = 600, 900


def cvat(objects):
    boxes = (
        f'<box label="{name}" xtl="{x - w / 2}" ytl="{y - h / 2}" xbr="{x + w / 2}" '
        f'ybr="{y + h / 2}" rotation="{angle}"/>'
        for name, (x, y, w, h, angle), _ in objects
    )
    image = f'<image name="a.jpg" width="{WIDTH}" height="{HEIGHT}">{"".join(boxes)}</image>'
    return "a.xml", f"<annotations>{image}</annotations>"


def dota(objects):
    rows = (f"{' '.join(map(str, corners.flat))} {name} 0\n" for name, _, corners in objects)
    return "a.txt", "".join(rows)


def labelme(objects):
    shapes = [{"label": name, "points": corners.tolist()} for name, _, corners in objects]
    return "a.json", json.dumps({"shapes": shapes, "imageHeight": HEIGHT, "imageWidth": WIDTH})


def label_studio(objects):
    results = []
    for name, (_, _, w, h, angle), corners in objects:
        percent = 100 * np.array([*corners[0], w, h]) / [WIDTH, HEIGHT, WIDTH, HEIGHT]
        value = dict(zip(("x", "y", "width", "height"), percent, strict=True))
        value |= {"rotation": angle, "rectanglelabels": [name]}
        size = {"original_width": WIDTH, "original_height": HEIGHT}
        results.append({"type": "rectanglelabels", "value": value, **size})
    return "a.json", json.dumps([{"annotations": [{"result": results}]}])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("write", [cvat, dota, labelme, label_studio])
def test_random_rotated_boxes_are_read_back(tree, write, seed):
    rng, objects = np.random.default_rng(seed), []
    for box in rng.uniform([100, 100, 2, 2, 0], [800, 500, 99, 99, 360], (40, 5)).tolist():
        x, y, w, h, angle = box
        # With y pointing down, a product with this complex number turns clockwise.
        turn = np.exp(1j * np.radians(angle))
        points = (
            x + 1j * y + turn * np.array([-w - 1j * h, w - 1j * h, w + 1j * h, -w + 1j * h]) / 2
        )
        name = rng.choice(["small car", "4x4", "船"])
        objects.append((str(name), box, np.stack([points.real, points.imag], 1)))
    dataset = read_dataset(tree(dict([write(objects)])))
    assert dataset.format == write.__name__.replace("_", "-")
    assert [dataset.classes[i] for i in dataset.label] == [name for name, _, _ in objects]
    expected = [[*corners.min(0), *corners.max(0)] for _, _, corners in objects]
    np.testing.assert_allclose(dataset.boxes, expected)
