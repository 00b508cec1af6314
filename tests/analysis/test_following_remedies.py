"""Each kind of line that a remedy prints, followed in the real framework or slicer."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from anchorcli import coverage, load, read_config, read_dataset, what_if

pytestmark = pytest.mark.frameworks
torch = pytest.importorskip("torch")
ultralytics = pytest.importorskip("ultralytics")
sahi_cli = pytest.importorskip("sahi.cli")

WIDTH, HEIGHT, EACH = 480, 300, 120
SMALL_YOLO = {"input.height": 160, "input.width": 160, "nms.max_detections": 50}
MODELS = Path(ultralytics.__file__).parent / "cfg/models"


@pytest.fixture(autouse=True)
def _dataset(tmp_path, monkeypatch):
    """The same white boxes on black as a YOLO and a COCO dataset. Some YOLO rows are polygons."""
    random, coco = np.random.default_rng(0), {"images": [], "annotations": []}
    for name in ("images/train", "labels/train"):
        (tmp_path / "set" / name).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "set")
    for k in range(4):
        sides = random.integers(10, 30, (EACH, 2))
        corners = random.integers(0, (WIDTH, HEIGHT) - sides)
        pixels, rows = np.zeros((HEIGHT, WIDTH, 3), np.uint8), []
        for x, y, w, h in np.hstack([corners, sides]).tolist():
            pixels[y : y + h, x : x + w] = 255
            points = (
                [(x, y), (x + w, y), (x, y + h)] if k == 0 else [(x + w / 2, y + h / 2), (w, h)]
            )
            rows.append(" ".join(map(str, [0, *np.divide(points, (WIDTH, HEIGHT)).flat])))
            number = len(coco["annotations"])
            box = {"bbox": [x, y, w, h], "area": w * h, "iscrowd": 0}
            coco["annotations"].append({"id": number, "image_id": k, "category_id": 1, **box})
        Image.fromarray(pixels).save(f"images/train/{k}.png")
        Path(f"labels/train/{k}.txt").write_text("\n".join(rows))
        coco["images"].append({"id": k, "file_name": f"{k}.png", "width": WIDTH, "height": HEIGHT})
    coco["categories"] = [{"id": 1, "name": "thing"}]
    Path("coco.json").write_text(json.dumps(coco))


def remedy(name, detector, path="labels", original=None):
    found = what_if(coverage(detector, read_dataset(path)), original=original)
    [chosen] = [each for each in found if each.name == name]
    return chosen, [line for line in chosen.lines if not line.startswith("#")]


def arguments(lines):
    return {key: int(value) for key, value in (line.split("=") for line in lines)}


def holding_a_center(imgsz, strides):
    """The boxes that hold one of Ultralytics' points, in the inputs that its loader makes."""
    from ultralytics.data import YOLODataset
    from ultralytics.utils.ops import xywh2xyxy
    from ultralytics.utils.tal import make_anchors

    loader = YOLODataset(
        str(Path("images").resolve()), imgsz=imgsz, augment=False, data={"names": {0: "thing"}}
    )
    boxes = xywh2xyxy(torch.cat([loader[k]["bboxes"] for k in range(4)])) * imgsz
    maps = [torch.zeros(1, 1, imgsz // stride, imgsz // stride) for stride in map(int, strides)]
    points = torch.mul(*make_anchors(maps, strides))
    inside = (boxes[:, None, :2] < points) & (points < boxes[:, None, 2:])
    return inside.all(2).any(1).float().mean().item()


def run_sahi(line, monkeypatch, **placeholders):
    monkeypatch.setattr("sys.argv", [placeholders.get(word, word) for word in shlex.split(line)])
    sahi_cli.app()


def test_imgsz_gives_the_predicted_share():
    larger, lines = remedy("larger input", load("yolo11", SMALL_YOLO))
    assert lines == [f"imgsz={WIDTH}"]
    real = holding_a_center(**arguments(lines), strides=torch.tensor([8, 16, 32]))
    assert real == pytest.approx(larger.share, abs=0.02)


@pytest.mark.parametrize(
    ("name", "from_yaml"),
    [("v8/yolov8", False), ("11/yolo11", False), ("26/yolo26", False), ("12/yolo12", True)],
)
def test_the_rows_make_a_model_with_a_level_of_stride_4(name, from_yaml):
    stock = MODELS / f"{name}.yaml"
    source = read_config(stock) if from_yaml else None
    detector = source.detector(SMALL_YOLO) if source else load("yolov8", SMALL_YOLO)
    finer, lines = remedy("finer level", detector, original=source)
    rows = [line for line in lines if line.startswith("  - ")]
    kept = stock.read_text(encoding="utf-8").rstrip().splitlines()[:-1]
    copy = Path(f"copy-{stock.stem}n-p2.yaml")
    copy.write_text("\n".join([*kept, *rows]), encoding="utf-8")
    model = ultralytics.YOLO(copy).model
    assert model.stride.tolist() == [4, 8, 16, 32]
    assert holding_a_center(160, model.stride) == pytest.approx(finer.share, abs=0.02)


@pytest.mark.parametrize("name", ["yolo11n.yaml", "yolo26n.yaml"])
def test_max_det_makes_room_for_every_box(name):
    Path("labels/train/0.txt").write_text("0 0.5 0.5 0.1 0.1\n" * 350)
    more, lines = remedy("more detections", load("yolo11"))
    assert (lines, more.over_max_detections) == (["max_det=400"], 0)
    for settings, most in (({}, 300), (arguments(lines), 400)):
        options = {"conf": 0, "iou": 1, "imgsz": 320, "verbose": False, **settings}
        [found] = ultralytics.YOLO(name).predict("images/train/1.png", **options)
        assert len(found.boxes) == most


def assert_as_predicted(tiles, detector, sliced):
    """A slicer also keeps the pieces of a box in other tiles, which are covered less often."""
    real = coverage(detector, sliced)
    assert len(sliced.names) / 4 * real.pixels_per_image == pytest.approx(tiles.pixels)
    assert real.median_size == pytest.approx(tiles.median_size, rel=0.1)
    assert real.share == pytest.approx(tiles.share, abs=0.1)


def test_the_script_slices_a_yolo_dataset_as_sahi_slices_a_coco_one(monkeypatch):
    detector = load("yolo11", SMALL_YOLO)
    tiles, lines = remedy("tiles", detector)
    exec("\n".join(lines[:-1]), {})
    ours = read_dataset("../tiles")
    assert_as_predicted(tiles, detector, ours)
    for name, box in zip(np.array(ours.names)[ours.image][::40], ours.boxes[::40], strict=True):
        [path] = Path("../tiles/images/train").glob(f"{Path(name).stem}.*")
        with Image.open(path) as image:
            assert np.asarray(image.crop(box.round().tolist())).min() == 255

    tiles, (slicing, _) = remedy("tiles", detector, "coco.json")
    run_sahi(slicing, monkeypatch, IMAGES="images/train")
    [path] = Path("tiles").glob("*.json")
    theirs = read_dataset(path)
    assert_as_predicted(tiles, detector, theirs)
    assert len(theirs.boxes) == pytest.approx(len(ours.boxes), rel=0.005)


def test_sahi_runs_a_model_on_the_predicted_tiles(monkeypatch, capsys):
    tiles, lines = remedy("tiles", load("yolo11", SMALL_YOLO))
    model = ultralytics.YOLO("yolo11n.yaml")
    model.ckpt, model.model.args = {}, {"imgsz": 160}
    model.save("best.pt")
    run_sahi(lines[-1], monkeypatch, WEIGHTS="best.pt", IMAGES="images/train/1.png")
    assert f"prediction on {round(tiles.cost)} slices" in capsys.readouterr().out


@pytest.mark.parametrize(
    "name", ["smaller sizes", "finer level", "larger input", "more detections"]
)
def test_torchvision_matches_as_predicted(name):
    from torchvision.models.detection import retinanet_resnet50_fpn
    from torchvision.ops import box_iou

    detector = load(
        "torchvision-retinanet",
        {"resize.short": 192, "nms.max_detections": 50, "input.height": 192},
    )
    model = retinanet_resnet50_fpn(
        weights_backbone=None, num_classes=2, min_size=192, detections_per_img=50
    )
    predicted, lines = remedy(name, detector, "coco.json")
    exec("\n".join(lines), {"model": model})
    assert model.detections_per_img == (200 if name == "more detections" else 50)
    data, covered = read_dataset("coco.json"), 0
    targets = [{"boxes": torch.tensor(data.boxes[data.image == k]).float()} for k in range(4)]
    images, targets = model.transform([torch.zeros(3, HEIGHT, WIDTH)] * 4, targets)
    with torch.no_grad():
        maps = list(model.backbone(images.tensors[:1]).values())
    for anchors, target in zip(model.anchor_generator(images, maps), targets, strict=True):
        iou = box_iou(target["boxes"], anchors)
        owner = model.proposal_matcher(iou)
        covered += len(owner[(owner >= 0) & (iou.amax(0) >= 0.5)].unique())
    assert covered == pytest.approx(predicted.covered, abs=2)
