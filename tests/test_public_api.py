"""The promises that hold for every public function."""

import inspect
import pickle
import re
from copy import deepcopy
from dataclasses import fields, is_dataclass
from functools import cached_property

import numpy as np
import pytest

import anchorcli as a


@pytest.fixture(scope="module")
def arguments():
    """Valid positional arguments for the functions that return results."""
    detector, rng = a.load("ssd300"), np.random.default_rng(0)
    anchors, corners = detector.anchors(), rng.uniform(0, 150, (30, 2, 2))
    per_image = np.concatenate([corners, corners + rng.uniform(5, 140, (30, 2, 2))], 2)
    dataset, boxes = a.Dataset.from_arrays(per_image, (300, 300)), per_image[0]
    deltas, logits = rng.normal(size=(8732, 4)), rng.normal(size=(8732, 3))
    covered, ones = a.coverage(detector, dataset), np.ones(2, int)
    table = {"image": ["a.jpg", "b.jpg"]} | dict(
        zip(["x1", "y1", "x2", "y2"], boxes.T, strict=True)
    )
    found = [
        {"image_id": name, "category_id": 0, "bbox": [x, y, x2 - x, y2 - y], "score": 1}
        for name, (x, y, x2, y2) in zip(dataset.names, per_image[:, 0].tolist(), strict=True)
    ]
    return {
        "augment": (dataset,),
        "check": (detector,),
        "config_lines": (detector,),
        "coverage": (detector, dataset),
        "crop_dataset": (dataset,),
        "decode": (detector, deltas, logits),
        "decode_all": (detector, deltas, logits),
        "diff": (detector, anchors.boxes + 1),
        "fit": (a.load("yolov5", {"training": None}), dataset),
        "identify": ("1x8732x4",),
        "match": (anchors, boxes),
        "match_batch": (anchors, boxes, ones, 2),
        "multibox_loss": (anchors, boxes, ones, deltas, logits),
        "read_dataset": (table,),
        "recall": (covered, found),
        "recover": (anchors.boxes.copy(),),
        "sample_crops": (boxes, (300, 300)),
        "stats": (dataset,),
        "what_if": (covered,),
    }


def parts(value, path):
    """Everything that a caller reaches from `value` through public names, with its path."""
    yield path, value
    if isinstance(value, a.Detector | a.Lattice | a.Source):
        return
    if is_dataclass(value):
        derived = inspect.getmembers(type(value), lambda m: isinstance(m, cached_property))
        names = [field.name for field in fields(value)] + [name for name, _ in derived]
    else:
        names = getattr(value, "_fields", ())
    children = {name: getattr(value, name) for name in names if name[0] != "_"}
    if not names and isinstance(value, tuple | list | dict):
        children = value if isinstance(value, dict) else dict(enumerate(value[:2]))
    for name, child in children.items():
        yield from parts(child, f"{path}.{name}")


def arrays(value, name):
    return {path: part for path, part in parts(value, name) if isinstance(part, np.ndarray)}


def test_results_are_frozen_short_picklable_and_of_exported_types(arguments):
    faults = []
    for name, given in arguments.items():
        given = deepcopy(given)
        result = getattr(a, name)(*given)
        copy = pickle.loads(pickle.dumps(result))
        inputs = [array for array in arrays(given, "").values() if array.flags.writeable]
        for path, array in [*arrays(result, name).items(), *arrays(copy, name).items()]:
            if array.flags.writeable or any(np.may_share_memory(array, i) for i in inputs):
                faults.append(f"{path} can change")
        for path, part in parts(result, name):
            kind = type(part).__name__
            if type(part).__module__.startswith("anchorcli") and kind not in a.__all__:
                faults.append(f"{path} is a {kind}, which is not exported")
            if is_dataclass(part) and (path == name or arrays(part, "")) and len(repr(part)) > 200:
                faults.append(f"{path} has a long repr")
    assert not faults, "\n".join(sorted(set(faults)))


@pytest.mark.parametrize("name", [n for n in a.__all__ if inspect.isfunction(getattr(a, n))])
def test_a_wrong_type_is_an_input_error_that_names_no_option(arguments, name):
    function = getattr(a, name)
    parameters = inspect.signature(function).parameters.values()
    required = [object() for p in parameters if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    valid = arguments.get(name)
    calls = [(required, {})] if required else []
    for position, each in enumerate(parameters if valid else ()):
        if position < len(valid):
            calls.append(([*valid[:position], object(), *valid[position + 1 :]], {}))
        elif each.kind != each.VAR_KEYWORD:
            calls.append((valid, {each.name: object()}))
    for positional, keywords in calls:
        with pytest.raises(a.InputError) as caught:
            function(*positional, **keywords)
        assert not re.search(r"(?<!\S)--?[a-z]", str(caught.value))
