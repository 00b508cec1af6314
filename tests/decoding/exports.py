"""Synthetic outputs, laid out as the frameworks export them."""

import numpy as np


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
