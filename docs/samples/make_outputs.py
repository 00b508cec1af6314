"""Write synthetic outputs of an SSD MobileNet that has found the objects in astronaut.csv.

No network is run: the boxes are encoded as training would encode them, and given some noise.
"""

import csv

import numpy as np

import anchorcli

rng = np.random.default_rng(0)
anchors = anchorcli.load("tf-ssd-mobilenet").anchors(320)
with open("astronaut.csv") as file:
    objects = list(csv.DictReader(file))
boxes = np.array([[row[key] for key in ("xmin", "ymin", "xmax", "ymax")] for row in objects], float)
boxes *= 320 / 512

deltas = rng.normal(0, 0.1, (len(anchors), 4))
logits = rng.normal(-6, 0.5, (len(anchors), 1 + len(objects)))
for label, box in enumerate(boxes, 1):
    nearest = np.argsort(-anchorcli.box_iou(anchors.boxes, box), kind="stable")[:4]
    deltas[nearest] += anchorcli.encode(anchors, nearest, [box] * 4)
    logits[nearest, label] = rng.uniform(0, 3, 4)
scores = 1 / (1 + np.exp(-logits))

np.save("box_encodings.npy", deltas[None].astype(np.float32))
np.save("class_predictions.npy", scores[None].astype(np.float32))
# The same as an accelerator would dump them: one byte a value, and no dimensions.
np.rint(deltas / 0.05 + 128).clip(0, 255).astype(np.uint8).tofile("box_encodings.bin")
np.rint(scores * 256).clip(0, 255).astype(np.uint8).tofile("class_predictions.bin")
