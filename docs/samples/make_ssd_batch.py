"""Write a batch of one for `anchorcli loss`: boxes.csv, deltas.npy and logits.npy.

The boxes are the model-labelled ones of astronaut.csv, in the pixels of SSD300's tensor. The
outputs are synthetic. They imitate a half-trained network, which suspects an object wherever a
default box overlaps one, and makes about half of the correction that is needed.
"""

import numpy as np

import anchorcli

anchors = anchorcli.load("ssd300").anchors()
boxes = (anchorcli.read_dataset("astronaut.csv").boxes * 300 / 512).round()
classes = 1 + np.arange(len(boxes))
table = np.column_stack([np.zeros(len(boxes)), classes, boxes])
np.savetxt("boxes.csv", table, "%d", ",", header="image,class,x1,y1,x2,y2", comments="")

noise = np.random.RandomState(0)  # Its stream is the same in every NumPy.
overlap = anchorcli.box_iou(anchors.boxes, boxes)
logits = np.column_stack([np.full(len(anchors), 6.0), 13 * overlap])
deltas = anchorcli.encode(anchors, np.arange(len(anchors)), boxes[overlap.argmax(1)]) / 2
np.save("logits.npy", noise.normal(logits, 0.7)[None].astype(np.float32))
np.save("deltas.npy", noise.normal(deltas, 0.2)[None].astype(np.float32))
