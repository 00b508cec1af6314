"""Files laid out as `torch.save` writes them, made without torch."""

import io
import pickle
import sys
import types
import zipfile
from collections import OrderedDict

import numpy as np

ANCHORS = [[[11, 14], [40, 9]], [[60, 30], [24, 80]], [[300, 100], [96, 208]]]
STRIDES = [8, 16, 32]
_STORAGES = {"f2": "Half", "f4": "Float", "f8": "Double", "i8": "Long", "u2": "BFloat16"}
_CLASSES = sys.modules.setdefault("saved_classes", types.ModuleType("saved_classes"))


def named(name):
    """A class that pickle can find under this name."""
    return vars(_CLASSES).setdefault(name, type(name, (), {"__module__": _CLASSES.__name__}))


def instance(kind, **attributes):
    made = named(kind)()
    vars(made).update(attributes)
    return made


def module(kind, children=(), buffers=(), **attributes):
    children = children if isinstance(children, dict) else dict(enumerate(children))
    modules = OrderedDict((str(name), child) for name, child in children.items())
    return instance(kind, _modules=modules, _buffers=OrderedDict(buffers), **attributes)


class Call:
    """What unpickles as a call of `function`."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


class Storage:
    def __init__(self, array):
        self.array = np.ascontiguousarray(array)


def tensor(values, dtype="f2", *, transposed=False, skip=0):
    """A tensor, perhaps with its axes stored in reverse, or after `skip` values of another."""
    array = np.asarray(values, dtype)
    array = np.asfortranarray(array) if transposed else array
    steps = tuple(step // array.itemsize for step in array.strides)
    storage = Storage(np.concatenate([np.ones(skip, dtype), array.ravel("K")]))
    return Call(named("_rebuild_tensor_v2"), storage, skip, array.shape, steps, False, {})


def anchored_head(kind="Detect", anchors=ANCHORS, outputs=7, **attributes):
    cells = tensor(np.divide(anchors, np.reshape(STRIDES, (3, 1, 1))))
    attributes = {"stride": tensor(STRIDES, "f4"), "buffers": {"anchors": cells}} | attributes
    return module(kind, nc=2, no=outputs, nl=3, **attributes)


def points_head(kind="Detect", bins=16, **attributes):
    cached = {"anchors": tensor(np.zeros((2, 21))), "strides": tensor(np.full((1, 21), 4))}
    sizes = {"nc": 2, "nl": 3, "reg_max": bins, "no": 2 + 4 * bins, "stride": tensor(STRIDES)}
    return module(kind, **(sizes | cached | attributes))


def model(*layers, **attributes):
    body = module("Sequential", [module("Conv"), *layers])
    return module("Model", {"model": body}, **({"names": ["cat", "dog"]} | attributes))


def pickled(value, protocol=2, legacy=False):
    """The pickle, and the storages that it refers to by number."""
    stream, storages = io.BytesIO(), []

    class Pickler(pickle.Pickler):
        def persistent_id(self, part):
            if not isinstance(part, Storage):
                return None
            storages.append(part.array)
            kind = named(f"{_STORAGES[part.array.dtype.str[1:]]}Storage")
            return "storage", kind, str(len(storages) - 1), "cpu", part.array.size, *[None] * legacy

    Pickler(stream, protocol).dump(value)
    return stream.getvalue(), storages


def zipped(data, storages=(), folder="archive", method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        archive.writestr(f"{folder}/data.pkl", data)
        for key, array in enumerate(storages):
            archive.writestr(f"{folder}/data/{key}", array.tobytes())
    return stream.getvalue()


def legacy(value):
    """The format before PyTorch 1.6."""
    data, storages = pickled(value, legacy=True)
    keys = sorted(map(str, range(len(storages))), reverse=True)
    header = [pickle.dumps(part, 2) for part in (0x1950A86A20F9469CFC6C, 1001, {})]
    arrays = (storages[int(key)] for key in keys)
    values = [array.size.to_bytes(8, "little") + array.tobytes() for array in arrays]
    return b"".join([*header, data, pickle.dumps(keys, 2), *values])
