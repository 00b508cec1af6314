"""Write predictions.json: synthetic COCO results for drones.json, which miss boxes at random."""

import json
import random

with open("drones.json") as file:
    annotations = json.load(file)["annotations"]

rng, results = random.Random(0), []
for each in annotations:
    x, y, w, h = each["bbox"]
    if rng.random() < 0.8:
        bbox = [round(x + rng.gauss(0, w / 20), 1), round(y + rng.gauss(0, h / 20), 1), w, h]
        keys = {key: each[key] for key in ("image_id", "category_id")}
        results.append({**keys, "bbox": bbox, "score": round(rng.uniform(0.3, 1), 3)})

with open("predictions.json", "w") as file:
    json.dump(results, file)
