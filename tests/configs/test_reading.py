"""What holds for every format: recognition, choosing, inheritance and damaged files."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from anchorcli.base.errors import InputError
from anchorcli.diagnosis.check import check
from anchorcli.loading import load, read_config

READERS = {
    "two-levels.yaml": "yolov5.model",
    "two-levels.cfg": "darknet",
    "pipeline.config": "tensorflow.pipeline",
    "palms.pbtxt": "mediapipe",
    "anchors.ini": "keras_retinanet",
    "d2-base.yaml": "detectron2",
    "mmdet_base.py": "mmdetection.model",
}
pytestmark = pytest.mark.usefixtures("edited")


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize(
    ("encoding", "ending"), [("utf-8-sig", "\r\n"), ("utf-16", "\r"), ("latin-1", " \n\n")]
)
def test_a_file_reads_the_same_however_it_was_saved_or_named(name, encoding, ending):
    text = "# café\n" + Path(name).read_text()
    Path("設定 #1.txt").write_bytes(text.replace("\n", ending).encode(encoding))
    assert load("設定 #1.txt") == load(name)


@pytest.mark.parametrize("name", READERS)
def test_config_writes_a_file_that_gives_the_same_detector(cli, name):
    Path("saved").write_text(cli("config", "-c", "-", stdin=Path(name).read_bytes()).out)
    assert load("saved") == load(name)


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_refused(name):
    words = re.findall(r"[\w.]+|\s+|.", Path(name).read_text())
    odd = ["", "0", "-1", "1e999", "nan", "None", "[]", "{}", "()", "''", "9" * 30, "\0", "\n"]
    rng, refused = random.Random(name), 0
    for _ in range(120):
        damaged = list(words)
        for _ in range(rng.randint(1, 2)):
            damaged[rng.randrange(len(words))] = rng.choice(rng.choice([odd, words]))
        Path(name).write_text("".join(damaged))
        try:
            refused += check(read_config(name)).errors > 0
        except InputError as error:
            refused += bool(error.path and error.remedy)
    assert 10 < refused < 120


def test_only_the_reader_that_is_needed_is_imported():
    script = "import sys; from anchorcli.cli.app import main\n"
    script += "main(['grid', '-c', 'two-levels.cfg']); print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    loaded = {name.removeprefix("anchorcli.configs.") for name in run.stdout.split()}
    assert loaded & {"numpy", "yaml", *READERS.values()} == {"darknet"}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("anchor-sets.yaml", "anchor-sets.yaml#anchors_near_640"),
        ("anchor-sets.yaml#other", "no set of anchors named other"),
        ("anchors.ini#other", "Leave out #other"),
        ("absent.yaml#other", "cannot read it"),
        ("make_drones.py", "not a config that anchorcli knows"),
    ],
)
def test_choosing(refusal, name, message):
    assert message in refusal(read_config, name)


@pytest.mark.parametrize(
    ("config", "output"),
    [("anchor-sets.yaml#anchors_near_640", "anchor-sets.yaml"), ("d2-wide.yaml", "d2-base.yaml")],
)
def test_no_output_replaces_a_file_that_was_read(cli, config, output):
    before = Path(output).read_bytes()
    run = cli("export", "-c", config, "--to", "csv", "-o", output)
    assert (run.code, Path(output).read_bytes()) == (2, before)
    assert "would replace an input" in run.err


def test_bases_are_found_from_the_file_that_names_them(written):
    Path("a/b").mkdir(parents=True)
    Path("a/middle.yaml").write_text("_BASE_: ../d2-wide.yaml")
    source = written("_BASE_: ../middle.yaml", "a/b/last.yaml")
    assert source.files == ("a/b/last.yaml", "a/middle.yaml", "d2-wide.yaml", "d2-base.yaml")


def test_inheritance_is_bounded(written, refusal):
    Path("other.yaml").write_text("_BASE_: config")
    assert "other.yaml, line 1: config inherits from itself" in refusal(
        written, "_BASE_: other.yaml"
    )
    for k in range(30):
        Path(f"{k}.py").write_text(f"_base_ = ['{k + 1}.py'] * 2" * (k < 29))
    assert "limit of 64 files" in refusal(read_config, "0.py")


def test_aliases_cannot_blow_up(written, refusal):
    levels = "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 9}]\n" for k in range(12))
    assert "counting aliases" in refusal(written, f"a0: &a0 [1]\n{levels}anchors: *a12")
    long = f"a: &a '{'x' * 300_000}'\nanchors: [{'*a,' * 30_000}]"
    assert len(refusal(written, long)) < 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version = 1\na" + ".a" * 30_000 + " = 1", "line 2: this key has more than 16 parts"),
        ("[anchor_parameters]\n" + "a\n" * 30_000, "limit of 16,384 characters"),
        ("model = [" + "1," * 200_000 + "]", "more than 100,000 lines and items"),
        ("node { options { a {" + "".join(f"k{k}: 1 " for k in range(101)) + "}}}", "100 options"),
    ],
    ids=["toml", "ini", "python", "pbtxt"],
)
def test_what_a_parser_would_choke_on_is_refused_first(written, refusal, text, message):
    assert message in refusal(written, text)


@pytest.mark.parametrize("text", ["", "hello", '{"images": []}', "\0\1\2"])
def test_anything_else_lists_the_formats(written, refusal, text):
    assert "Darknet cfg" in refusal(written, text)


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("a.yml", "project_name: x\nanchors_scales: '[1, 2]'", "Yet-Another-EfficientDet"),
        ("a.yml", "_BASE_: [\n  '../runtime.yml',\n]\nweights: x", "PaddleDetection"),
        ("a.yml", "architecture: YOLOv3\nYOLOv3Head:\n  anchors: [[1, 2]]", "PaddleDetection"),
        ("a.py", "specs = [\n    SSDSpec(19, 16, SSDBoxSizes(60, 105), [2, 3]),\n]", "pytorch-ssd"),
        ("a.py", "class Mine(Config):\n    RPN_ANCHOR_SCALES = (8, 16)", "Matterport"),
        ("a.py", "from detectron2.config import LazyCall as L\nmodel = L(RCNN)()", "LazyConfig"),
        ("a.py", "from .base import dataloader, model, train\nmodel.x = 1", "LazyConfig"),
        ("a.py", "from .base import (\n    train,\n    model,\n)", "LazyConfig"),
        ("a.py", "class Mine(Config):\n    IMAGES_PER_GPU = 2", "Matterport"),
        ("a.py", "cfg_mnet = {'steps': [8, 16, 32]}", "RetinaFace"),
        ("a.py", "yolact_base_config = base.copy({})", "YOLACT"),
        ("a.yaml", "\n", "it is empty"),
        ("a.py", "from ..common.models.rcnn import model\nmodel.x = 1", "LazyConfig"),
        ("a.py", "class Exp(MyExp):\n    pass", "YOLOX"),
        ("a.yaml", "lr0: 0.01\nanchor_t: 4\nmosaic: 1", "holds training settings"),
        ("a.yaml", "nc: 2\nnames: [a, b]", "not a dataset's"),
    ],
)
def test_another_kind_of_config_is_refused_by_its_own_name(written, refusal, name, text, kind):
    assert kind in refusal(written, text, name)


@pytest.mark.parametrize(
    ("name", "old", "new", "strides"),
    [
        ("two-levels.yaml", "Conv, [16, 6, 2, 2]", "MyStem, [16]", (8, 16)),
        ("two-levels.cfg", "[upsample]", "[mine]", (16, 8)),
        ("d2-base.yaml", "  FPN:", "  BACKBONE: {NAME: build_hrfpn}\n  FPN:", (8, 16, 32, 64, 128)),
        (
            "d2-base.yaml",
            "  FPN:",
            "  RETINANET: {IN_FEATURES: [a, b, c, d, e]}\n  FPN:",
            (8, 16, 32, 64, 128),
        ),
        ("pipeline.config", "ssd_mobilenet_v2_keras", "ssd_mine", (16, 32, 64, 128, 256, 512)),
    ],
)
def test_strides_that_a_file_does_not_settle_have_to_be_stated(
    cli, edited, name, old, new, strides
):
    whole = edited(name).detector()
    source = edited(name, old, new)
    run = cli("count", "-c", name)
    assert (run.code, "--strides" in run.err) == (2, True)
    assert cli("check", name).code == 2
    for key in ("strides", "grid.strides"):
        assert (source.detector({key: strides}).anchors(64).boxes == whole.anchors(64).boxes).all()


def test_what_the_user_states_is_no_longer_said_to_be_assumed(cli):
    name = "anchor-sets.yaml#anchors_near_640"
    assert "strides" in cli("count", "-c", name).err
    assert "strides" not in cli("count", "-c", name, "--strides", "4,8,16").err
