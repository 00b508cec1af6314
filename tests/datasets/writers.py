"""One seeded scene, written in every dataset format."""

import json

import numpy as np

HEIGHT, WIDTH = 400, 500
CLASSES = ["bicycle", "car", "people"]
VISDRONE = {"bicycle": 3, "car": 4, "people": 2}


def scene(seed):
    """For each image's name, its objects as a class and x1, y1, x2, y2. One image is crowded."""
    random = np.random.default_rng(seed)
    numbers = random.permutation(12)[:7].tolist()
    images = {}
    for number, count in zip(numbers, [130, *random.integers(1, 6, 6)], strict=True):
        corners = np.stack(np.divmod(random.permutation(320)[:count], 16), 1) * 25
        boxes = np.hstack([corners + 2, corners + random.integers(8, 25, (count, 2))]).tolist()
        labels = random.choice(CLASSES, count, p=[0.05, 0.9, 0.05] if count > 99 else None).tolist()
        name = f"{number:04d}" if seed % 2 else f"photo_{number}"
        images[name] = [(label, *box) for label, box in zip(labels, boxes, strict=True)]
    return images


def yolo_row(label, x1, y1, x2, y2):
    values = (x1 + x2) / 2 / WIDTH, (y1 + y2) / 2 / HEIGHT, (x2 - x1) / WIDTH, (y2 - y1) / HEIGHT
    return " ".join(map(str, [CLASSES.index(label), *values]))


def per_image(images, path, row, start="", end=""):
    return {
        path.format(name): start.format(name) + "\n".join(row(*each) for each in objects) + end
        for name, objects in images.items()
    }


def coco(images):
    ids = {name: k for k, name in enumerate(sorted(images))}
    return {
        "annotations.json": {
            "images": [
                {"id": k, "file_name": f"{name}.png", "height": HEIGHT, "width": WIDTH}
                for name, k in ids.items()
            ],
            "annotations": [
                {
                    "image_id": ids[name],
                    "category_id": CLASSES.index(c),
                    "bbox": [x, y, r - x, b - y],
                }
                for name, objects in images.items()
                for c, x, y, r, b in objects
            ],
            "categories": [{"id": k, "name": name} for k, name in enumerate(CLASSES)],
        }
    }


def voc(images):
    row = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
    row += "<ymax>{}</ymax></bndbox></object>"
    start = "<annotation><filename>{}.png</filename>"
    return per_image(images, "Annotations/{}.xml", row.format, start, "</annotation>")


def yolo(images):
    return per_image(images, "labels/{}.txt", yolo_row) | {"classes.txt": "\n".join(CLASSES)}


def kitti(images):
    return per_image(images, "label_2/{}.txt", "{} 0 0 0 {} {} {} {} 1 1 1 1 1 1 1".format)


def visdrone(images):
    def row(label, x1, y1, x2, y2):
        return f"{x1},{y1},{x2 - x1},{y2 - y1},1,{VISDRONE[label]},0,0"

    return per_image(images, "annotations/{}.txt", row)


def dota(images):
    return per_image(images, "labelTxt/{}.txt", "{1} {2} {3} {2} {3} {4} {1} {4} {0} 0".format)


def cvat(images):
    row = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'.format
    parts = per_image(images, "{}", row, '<image name="{}.png">', "</image>").values()
    return {"annotations.xml": f"<annotations>{''.join(parts)}</annotations>"}


def labelme(images):
    def shape(label, x1, y1, x2, y2):
        return {"label": label, "shape_type": "rectangle", "points": [[x1, y1], [x2, y2]]}

    return {
        f"images/{name}.json": {"shapes": [shape(*o) for o in objects], "imagePath": f"{name}.png"}
        for name, objects in images.items()
    }


def label_studio(images):
    def region(label, x1, y1, x2, y2):
        percent = np.array([x1, y1, x2 - x1, y2 - y1]) / [WIDTH, HEIGHT, WIDTH, HEIGHT] * 100
        value = dict(zip(("x", "y", "width", "height"), percent, strict=True))
        sizes = {"original_width": WIDTH, "original_height": HEIGHT}
        return {"type": "rectanglelabels", "value": value | {"rectanglelabels": [label]}, **sizes}

    tasks = [
        {"data": {"image": f"/data/upload/1/0a1b2c3d-{name}.png"}}
        | {"annotations": [{"result": [region(*each) for each in objects]}]}
        for name, objects in images.items()
    ]
    return {"export.json": json.dumps(tasks)}


def keras_yolo(images):
    lines = (
        " ".join(
            [
                f"images/{name}.png",
                *(f"{x},{y},{r},{b},{CLASSES.index(c)}" for c, x, y, r, b in own),
            ]
        )
        for name, own in images.items()
    )
    return {"_annotations.txt": "\n".join(lines), "_classes.txt": "\n".join(CLASSES)}


def createml(images):
    def item(label, x1, y1, x2, y2):
        place = {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1}
        return {"label": label, "coordinates": place}

    items = [
        {"image": f"{name}.png", "annotations": [item(*each) for each in objects]}
        for name, objects in images.items()
    ]
    return {"annotations.json": json.dumps(items)}


def csv(images):
    rows = (f"{n}.png,{','.join(map(str, o))}\n" for n, objects in images.items() for o in objects)
    return {"boxes.csv": "filename,class,xmin,ymin,xmax,ymax\n" + "".join(rows)}


def written(form, images):
    """The files of `images` in the format named `form`, with their pictures."""
    pictures = {f"images/{name}.png": (HEIGHT, WIDTH) for name in images}
    return globals()[form.replace("-", "_")](images) | pictures
