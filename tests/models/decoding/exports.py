"""Synthetic outputs, laid out as the frameworks export them."""

import numpy as np

import anchorcli


def sigmoid(logits):
    return 1 / (1 + np.exp(-np.asarray(logits, float)))


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)


def grids(rows, lattice):
    """(N, C) rows as an (H, W, A, C) array for each level."""
    maps = []
    for level in lattice.levels:
        part, h, w, a = rows[level.start : level.stop], level.rows, level.columns, level.per_cell
        base_first = part.reshape(a, h, w, -1).transpose(1, 2, 0, 3)
        maps.append(base_first if level.base_first else part.reshape(h, w, a, -1))
    return maps


def export(rows, lattice, form):
    """(N, C) rows as the list of float32 tensors, with a batch of one, that `form` names."""
    maps = grids(rows, lattice)
    tensors = {
        "N,C": lambda: [rows],
        "C,N": lambda: [rows.T],
        "NC": lambda: [rows.ravel()],
        "n,C": lambda: [rows[level.start : level.stop] for level in lattice.levels],
        "AC,H,W": lambda: [m.transpose(2, 3, 0, 1).reshape(-1, *m.shape[:2]) for m in maps],
        "CA,H,W": lambda: [m.transpose(3, 2, 0, 1).reshape(-1, *m.shape[:2]) for m in maps],
        "H,W,AC": lambda: [m.reshape(*m.shape[:2], -1) for m in maps],
        "A,H,W,C": lambda: [m.transpose(2, 0, 1, 3) for m in maps],
    }[form]()
    return [np.ascontiguousarray(tensor[None], np.float32) for tensor in tensors]


def planted(lattice, rows, background):
    """(N, C) copies of `background`, except for `rows`, a dict by anchor."""
    table = np.tile(np.array(background, float), (lattice.total, 1))
    for anchor, row in rows.items():
        table[anchor] = row
    return table


def noise(lattice, columns, mean=0.0, seed=0):
    """(N, C) values in which, as after a convolution, each column has a level of its own."""
    rng = np.random.default_rng(seed)
    return rng.normal(mean, 0.1, (lattice.total, columns)) + np.linspace(-0.4, 0.4, columns)


def said(result, words):
    return any(words in note for note in result.notes)


def scene(anchors, objects, size, classes=1, seed=0):
    """Float32 deltas and logits of a model that finds `objects` separate boxes of about `size`.

    The anchors around an object fire for its class, and point at it with some noise.
    """
    rng = np.random.default_rng(seed)
    height, width = anchors.shape
    columns = int(np.ceil((objects * width / height) ** 0.5))
    row, column = np.divmod(np.arange(objects), columns)
    centers = np.stack([(column + 0.5) / columns * width, (row + 0.5) / (row[-1] + 1) * height], 1)
    deltas = rng.standard_normal((len(anchors), 4), np.float32) / 10
    logits = rng.standard_normal((len(anchors), classes), np.float32) - 8
    middle = (anchors.boxes[:, :2] + anchors.boxes[:, 2:]) / 2
    across = middle[:, 0].argsort(kind="stable")  # The order of ties varies by processor.
    sorted_x = middle[across, 0]
    for center in centers + rng.uniform(-2, 2, centers.shape):
        half = size / 2 * rng.uniform(0.9, 1.1, 2)
        box = np.hstack([center - half, center + half])
        near = across[slice(*sorted_x.searchsorted([center[0] - size, center[0] + size]))]
        near = near[np.abs(middle[near, 1] - center[1]) < size]
        iou = anchorcli.box_iou(anchors.boxes[near], box)
        near, iou = near[iou > 0.3], iou[iou > 0.3]
        noise = rng.normal(0, 0.1, len(near))  # Frameworks take equal scores in no set order.
        deltas[near] = (
            anchorcli.encode(anchors, near, np.tile(box, (len(near), 1))) + deltas[near] / 5
        )
        logits[near, rng.integers(classes)] = 6 * iou + rng.uniform(-3, 0) + noise
    return deltas, logits


def quantized(tensor, dtype):
    """`tensor` as integers that span its range, with their scale and zero point."""
    low, high, info = min(float(tensor.min()), 0), max(float(tensor.max()), 1e-3), np.iinfo(dtype)
    scale = (high - low) / (info.max - info.min)
    zero = round(info.min - low / scale)
    return (tensor / scale + zero).round().clip(info.min, info.max).astype(dtype), (scale, zero)
