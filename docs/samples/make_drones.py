"""Write drones.json: a synthetic COCO file of small objects in 1080x1920 aerial frames."""

import json
import random

# Each class's usual width and height in pixels, and its share of the objects.
CLASSES = {
    "person": (13, 26, 40),
    "bicycle": (22, 22, 10),
    "car": (46, 32, 42),
    "bus": (110, 60, 8),
}
HEIGHT, WIDTH = 1080, 1920

rng = random.Random(0)
images, annotations = [], []
for image in range(120):
    images.append({"id": image, "file_name": f"{image:03}.jpg", "height": HEIGHT, "width": WIDTH})
    zoom = rng.lognormvariate(0, 0.35)  # The drone's altitude scales a whole frame.
    weights = [share for _, _, share in CLASSES.values()]
    for name in rng.choices(list(CLASSES), weights, k=rng.randint(5, 45)):
        w, h = (round(side * zoom * rng.lognormvariate(0, 0.2), 1) for side in CLASSES[name][:2])
        x, y = round(rng.uniform(0, WIDTH - w), 1), round(rng.uniform(0, HEIGHT - h), 1)
        annotations.append(
            {
                "id": len(annotations),
                "image_id": image,
                "category_id": list(CLASSES).index(name) + 1,
                "bbox": [x, y, w, h],
            }
        )

categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES, 1)]
with open("drones.json", "w") as file:
    json.dump({"images": images, "annotations": annotations, "categories": categories}, file)
