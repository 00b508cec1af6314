import pickle
import sys

import numpy as np
import pytest

import anchorcli
from tests.models.files import tiny
from tests.models.files.tiny import onnx


def test_the_grids_come_from_the_last_convolutions(tmp_path):
    model = anchorcli.read_model(tiny.face_model(tmp_path / "a.onnx"))
    assert model.levels == ((24, 24, 32), (12, 12, 32), (6, 6, 32))
    assert (model.shape, model.strides, model.per_cell) == ((192, 192), (8, 16, 32), (2, 2, 2))
    assert [output.shape for output in model.outputs] == [(1, 1512, n) for n in (4, 2, 10)]
    assert (model.classes, model.decodes) == (("</b>face",), False)
    assert pickle.loads(pickle.dumps(model)).levels == model.levels


def test_an_input_without_a_fixed_size_is_640_with_a_note(tmp_path, cli):
    net = tiny.Net(None, ("n", 3, "h", "w"))
    maps = [net.Conv("image", np.ones((21, 3, 1, 1)), strides=[s, s]) for s in tiny.STRIDES]
    path = net.save(tmp_path / "a.onnx", [net.rows(maps, 7)])
    assert cli("count", "-c", path, "--total").out == "25200\n"
    for command in (["identify"], ["count", "-c"]):
        assert "assumed a 640x640 input" in cli(*command, path).err
        assert "assumed" not in cli(*command, path, "--shape", 320).err
    assert pickle.loads(pickle.dumps(anchorcli.read_model(path))).assumed


def test_a_graph_that_cannot_take_640_needs_a_shape(tmp_path, cli):
    path = tiny.face_model(tmp_path / "a.onnx", shape=("n", 3, "h", "w"))
    for command in (["identify"], ["count", "-c"]):
        assert "--shape" in cli(*command, path).err
    assert cli("count", "-c", path, "--shape", 192, "--total").out == "1512\n"
    with pytest.raises(anchorcli.InputError, match="over the limit"):
        anchorcli.read_model(path, 20_000)


def test_a_fixed_input_takes_no_other_shape(tmp_path):
    with pytest.raises(anchorcli.InputError, match="fixed at 192x192"):
        anchorcli.read_model(tiny.face_model(tmp_path / "a.onnx"), 320)


def test_a_classifier_is_refused(tmp_path):
    net = tiny.Net(0.5)
    logits = net.Flatten(net.GlobalAveragePool(net.Conv("image", np.ones((10, 3, 1, 1)))))
    with pytest.raises(anchorcli.InputError, match="classifier"):
        anchorcli.read_model(net.save(tmp_path / "a.onnx", [logits]))


def test_an_unknown_operator_is_named(tmp_path):
    net = tiny.Net(0.5)
    with pytest.raises(anchorcli.InputError, match=r"unknown operator.*Sharpen"):
        anchorcli.read_model(net.save(tmp_path / "a.onnx", [net.Sharpen("image")]))


def test_external_data_is_read_only_from_the_models_folder(tmp_path):
    path = tmp_path / "inner/a.onnx"
    path.parent.mkdir()
    onnx.save(onnx.load(tiny.face_model(path)), path, save_as_external_data=True, location="a.data")
    assert anchorcli.read_model(path).per_cell == (2, 2, 2)
    (tmp_path / "inner/a.data").rename(tmp_path / "a.data")
    for location in ("../a.data", str(tmp_path / "a.data")):
        model = onnx.load(path, load_external_data=False)
        for entry in (e for tensor in model.graph.initializer for e in tensor.external_data):
            entry.value = location if entry.key == "location" else entry.value
        path.write_bytes(model.SerializeToString())
        with pytest.raises(anchorcli.InputError, match="outside the model's folder"):
            anchorcli.read_model(path)


@pytest.mark.parametrize("name", ["a.onnx", "a.tflite"])
def test_a_file_that_is_cut_short_gets_one_clear_error(tmp_path, cli, name):
    path = tmp_path / name
    if name == "a.onnx":
        tiny.face_model(path)
    else:
        tiny.tflite_model(path, np.ones((32, 4)), [[0] * 4] * 2, [[0, 0]] * 2)
    whole = path.read_bytes()
    for length in (0, 7, len(whole) // 3, len(whole) // 2):
        path.write_bytes(whole[:length])
        run = cli("identify", path)
        assert (run.code, "cut short" in run.err) == (2, True)


def test_a_missing_extra_gives_the_command_that_installs_it(tmp_path, monkeypatch):
    path = tiny.face_model(tmp_path / "a.onnx")
    monkeypatch.delitem(sys.modules, "anchorcli.models.files.onnx_file", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(anchorcli.InputError, match=r'pip install "\.\[onnx\]"'):
        anchorcli.read_model(path)


@pytest.mark.parametrize("dense", [False, True])
def test_only_a_graph_without_dense_layers_runs_on_litert_s_fast_kernels(tmp_path, dense):
    anchors, deltas, logits = np.full((32, 4), 0.5), [[0] * 4] * 2, [[-9, 9]] * 2
    model = anchorcli.read_model(
        tiny.tflite_model(tmp_path / "a.tflite", anchors, deltas, logits, dense=dense)
    )
    model.run(np.zeros((64, 64, 3), np.uint8), anchorcli.load("yolov5").normalization)
    operators = {op["op_name"] for op in model.graph._network._get_ops_details()}
    assert ("DELEGATE" in operators) != dense
