import io
import zipfile

import numpy as np
import pytest

from anchorcli.models.files.metadata import class_names, tflite_metadata

flatbuffers = pytest.importorskip("flatbuffers", reason="needs the tflite extra")


def packed(root):
    """A FlatBuffer, in which a dict is a table by field number and a list is a vector of tables."""
    builder = flatbuffers.Builder()

    def build(value):
        if isinstance(value, bytes):
            return builder.CreateByteVector(value)
        if isinstance(value, np.ndarray):
            return builder.CreateNumpyVector(value)
        if isinstance(value, list):
            items = [build(item) for item in value]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        built = {k: build(v) for k, v in value.items() if not isinstance(v, int | float)}
        builder.StartObject(12)
        for field, item in value.items():
            if field in built:
                builder.PrependUOffsetTRelativeSlot(field, built[field], 0)
            elif isinstance(item, float):
                builder.PrependFloat32Slot(field, item, 0)
            else:
                builder.PrependInt8Slot(field, item, 0)
        return builder.EndObject()

    builder.Finish(build(root))
    return bytes(builder.Output())


def test_normalization_labels_and_mediapipes_anchors_are_read():
    anchors = [{0: 0.25, 1: 0.5, 2: 0.125, 3: 0.75}]  # x, y, width and height.
    detector = packed({1: {0: {0: anchors}}, 2: {6: 1.0, 7: 2.0, 8: 3.0, 9: 4.0, 10: 1}})
    normalization = {0: 1, 1: {0: np.float32([1, 2, 3]), 1: np.float32([4])}}
    outputs = [{6: [{0: b"notes.txt", 2: 1}, {0: b"labels.txt", 2: 3}]}]
    graph = {2: [{4: [normalization]}], 3: outputs, 9: [{0: b"DETECTOR_METADATA", 1: detector}]}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("notes.txt", "not these")
        archive.writestr("labels.txt", "cat\r\nsea lion\r\n")
    found = tflite_metadata(packed({3: [graph]}), b"the model" + file.getvalue())
    assert found.classes == ("cat", "sea lion")
    assert found.normalization == {"mean": [1, 2, 3], "std": 4}
    assert found.anchors.tolist() == [[0.5, 0.25, 0.75, 0.125]]
    assert found.rules["nms"] == {"iou": 0.3, "across_classes": True}
    assert (found.rules["decoding"]["weights"], found.rules["decoding"]["size"]) == (
        [1, 2, 3, 4],
        "exp",
    )


@pytest.mark.parametrize(
    "text", ["a\nb\n", "['a', 'b']", "{0: 'a', 1: 'b'}", '{"0": "a", "1": "b"}']
)
def test_class_names_in_each_exporters_form(text):
    assert class_names(text) == ("a", "b")


def test_names_are_never_run():
    assert class_names("[print('a')]") == ()
