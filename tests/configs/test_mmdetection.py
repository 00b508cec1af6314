"""MMDetection's Python configs."""

import pytest

from anchorcli.loading import load

MM = "mmdet_base.py"

STRIDES = "strides=[2**level for level in range(3, 8)]"
OCTAVE = "octave_base_scale=4,\n            scales_per_octave=3"

SSD300 = """
model = dict(
    backbone=dict(type='SSDVGG'),
    neck=dict(type='SSDNeck', in_channels=(512, 1024), level_strides=(2, 2, 1, 1),
              level_paddings=(1, 1, 0, 0)),
    bbox_head=dict(
        type='SSDHead', bbox_coder=dict(target_stds=[0.1, 0.1, 0.2, 0.2]),
        anchor_generator=dict(
            type='SSDAnchorGenerator', scale_major=False, input_size=300,
            strides=[8, 16, 32, 64, 100, 300], ratios=[[2], *[[2, 3]] * 3, [2], [2]])),
    train_cfg=dict(assigner=dict(
        type='MaxIoUAssigner', pos_iou_thr=0.5, neg_iou_thr=0.5, gt_max_assign_all=False)),
    test_cfg=dict(nms_pre=1000, min_bbox_size=0,
        score_thr=0.02, nms=dict(type='nms', iou_threshold=0.45), max_per_img=200))
"""
# In the layout of version 2.
RPN = """
model = dict(rpn_head=dict(type='RPNHead', anchor_generator=dict(
    type='AnchorGenerator', scales=[8], ratios=[0.5, 1, 2], strides=[4, 8, 16, 32, 64])))
train_cfg = dict(rpn=dict(assigner=dict(
    type='MaxIoUAssigner', pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.3)))
test_cfg = dict(rpn=dict(
    nms_pre=1000, min_bbox_size=0, nms=dict(type='nms', iou_threshold=0.7), max_per_img=1000),
    rcnn=dict(max_per_img=100))
data = dict(test=dict(pipeline=[dict(type='MultiScaleFlipAug', img_scale=(1333, 800), transforms=[
    dict(type='Resize', keep_ratio=True), dict(type='Pad', size_divisor=32)])]))
"""


def test_mmdetection_gives_its_presets(edited, written, differences):
    assert differences(edited(MM), "mmdet-retinanet") == set()
    assert differences(written(SSD300), "mmdet-ssd300") == {"training"}
    assert differences(written(RPN), "mmdet-rpn") == {"training"}


def test_mmdetection_takes_full_class_names_and_a_list_of_one_scale(written, differences):
    full = SSD300.replace("type='", "type='mmdet.models.")
    assert differences(written(full), "mmdet-ssd300") == {"training"}
    assert differences(written(RPN.replace("(1333, 800)", "[(1333, 800)]")), "mmdet-rpn") == {
        "training"
    }


def test_mmdetection_inherits(edited):
    source = edited("mmdet_small.py")
    assert source.detector() == load("mmdet-retinanet", {"description": None}, sizes=2)
    assert source.lines["anchors.sizes"] == ("mmdet_small.py", 5)
    assert source.lines["anchors.ratios"] == (MM, 16)


def test_base_sizes_move_the_centers_too(edited):
    keys = "scales=[1, 2], base_sizes=[4, 8, 8, 8, 8], center_offset=0.5, scale_major=False"
    levels = edited(MM, OCTAVE, keys).detector().lattice().levels
    assert [level.x.center(0) for level in levels] == [2, 4, 4, 4, 4]
    assert (levels[0].wh[1], levels[0].wh[4]) == ((4, 4), (8, 8))


def test_fractional_strides_divide_the_input_evenly(edited):
    strides = "strides=[550 / n for n in (69, 35, 18, 9, 5)]"
    resize = (
        "(1333, 800), keep_ratio=True",
        "(550, 550), keep_ratio=False",
        "divisor=32",
        "divisor=1",
    )
    levels = edited(MM, STRIDES, strides, *resize).detector().lattice().levels
    assert [level.columns for level in levels] == [69, 35, 18, 9, 5]
    assert levels[-1].x.center(1) == 110


def test_a_pooling_neck_rounds_down(edited):
    assert edited(MM, '"FPN"', '"HRFPN"').detector().lattice().levels[-1].rows == 800 // 128


@pytest.mark.parametrize("key", ["anchor_generator", "prior_generator"])
def test_a_yolo_head(written, key):
    generator = "dict(type='YOLOAnchorGenerator', strides=[(32, 32)], base_sizes=[[(20, 10), 8]])"
    text = f"model = dict(bbox_head=dict(type='YOLOV3Head', {key}={generator}))"
    detector = written(text).detector()
    assert detector.anchors(32).boxes.tolist() == [[6, 11, 26, 21], [12, 12, 20, 20]]
    assert (detector.decoding.size, detector.scores.objectness) == ("exp", True)


@pytest.mark.parametrize(
    ("old", "new", "unknown"),
    [
        ("RetinaHead", "MyHead", {"matching", "decoding", "scores"}),
        ("RetinaHead", "ATSSHead", {"scores"}),
        ("MaxIoUAssigner", "UniformAssigner", {"matching"}),
        ("neg_iou_thr=0.4", "neg_iou_thr=(0.1, 0.4)", {"matching"}),
        ('"RetinaHead"', '"RetinaHead", bbox_coder=dict(target_means=[1] * 4)', {"decoding"}),
        ('type="nms"', 'type="soft_nms"', {"nms"}),
        ("True)]", "True), dict(type='Pad', size=(1400, 1400))]", {"resize"}),
    ],
)
def test_a_rule_that_is_not_modeled_is_left_out_and_said(edited, old, new, unknown):
    source = edited(MM, old, new)
    tables = {"resize", "matching", "decoding", "scores", "nms"}
    assert {table for table in tables if getattr(source.detector(), table) is None} == unknown
    assert source.assumed[-1].startswith("nothing about")


def test_gfl_has_atss_and_distances(edited):
    assigner = '"MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4'
    detector = edited(MM, "RetinaHead", "GFLHead", assigner, '"ATSSAssigner", topk=9').detector()
    assert (detector.matching.top_k, detector.decoding.bins) == (9, 17)


def test_a_teachers_anchors_are_read_only_on_request(written):
    text = "_base_ = 'mmdet_small.py'\nmodel = dict(teacher={{_base_.model.bbox_head}})\n"
    source = written(text + "model['teacher']['anchor_generator']['octave_base_scale'] = 6")
    assert "teacher.anchor_generator" in source.assumed[0]
    assert source.detector().recipe.sizes == 2
    assert load("config#teacher.anchor_generator").recipe.sizes == 6


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("range(3, 8)", "range(2, 7)", "line 13: the anchors step by 4, 8, 16, 32, 64"),
        ("num_outs=5", "num_outs=4", "line 13: the anchors have 5 levels, but the network"),
        (STRIDES, "strides=[(8, 4)]", "line 13: strides that differ"),
        (STRIDES, "strides=[7.5]", "line 13: these strides are neither whole"),
        ("ratios=", "aspect_ratios=", "line 16: aspect_ratios is not understood"),
        ("ratios=", "scales=[8], ratios=", "either scales, or octave_base_scale"),
        ("ratios=", "centers=[(0, 0)], ratios=", "line 16: centers has 1 entries"),
        ('"AnchorGenerator"', '"PointGenerator"', "line 12: the generator PointGenerator"),
        ("anchor_generator", "other", "RetinaHead has no anchor_generator"),
        ('"RetinaHead",', '"RetinaHead", anchor_scales=[2],', "line 10: anchor_scales is not"),
        ("model =", "other =", "it has no model"),
    ],
)
def test_refusals(edited, refusal, old, new, message):
    assert message in refusal(edited, MM, old, new)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scale_major=False, ", "", "scale_major=False"),
        ("input_size=300", "input_size=320", "has no sizes for the range (0.15, 0.9)"),
        ("8, 16, 32, 64, 100, 300", "4, 8, 16, 32, 50, 150", "cover 25% of the image"),
        ("100, 300]", "100]", "5 levels, but the neck 6"),
    ],
)
def test_ssd_refusals(written, refusal, old, new, message):
    assert message in refusal(written, SSD300.replace(old, new))


def test_version_2_keeps_the_ratio_by_default_and_version_3_does_not(edited, written):
    assert written(RPN.replace(", keep_ratio=True", "")).detector().place(400, 400).shape == (
        800,
        800,
    )
    stretched = edited(MM, "(1333, 800), keep_ratio=True", "(640, 320)").detector()
    assert stretched.place(400, 400).shape == (320, 640)


VERSION_1 = """
model = dict(rpn_head=dict(
    type='RPNHead', anchor_scales=[8], anchor_ratios=[0.5, 1], anchor_strides=[4, 8]))
data = dict(test=dict(img_scale=(64, 32), size_divisor=32))
"""


def test_version_1_has_whole_inclusive_corners(written):
    detector = written(VERSION_1).detector()
    assert (detector.input.shape, detector.recipe.inclusive) == ((32, 64), True)
    # As its gen_base_anchors gives them.
    assert detector.anchors().boxes[:2].tolist() == [[-21, -9, 24, 12], [-14, -14, 17, 17]]


def pipelines(train, test="dict(type='Resize', scale=(1333, 800), keep_ratio=True)"):
    return (
        f"_base_ = '{MM}'\n"
        f"train_dataloader = dict(dataset=dict(dataset=dict(pipeline=[{train}])))\n"
        f"test_dataloader = dict(dataset=dict(pipeline=[{test}]))"
    )


KEEP = "dict(type='Resize', scale=(1333, 800), keep_ratio=True)"
SQUARE = "dict(type='Resize', scale=(640, 640), keep_ratio=True), dict(type='Pad', size=(640, 640))"
SMALL = {"kind": "short-side", "short": 512, "max_long": 512, "rounding": "half-up", "pad_to": 32}


@pytest.mark.parametrize(
    ("train", "test", "expected"),
    [
        (f"dict(type='LoadAnnotations'), {KEEP}, dict(type='RandomFlip')", KEEP, {}),
        (KEEP.replace("1333, 800", "512, 512"), KEEP, {"resize": SMALL}),
        (
            "dict(type='RandomChoiceResize', scales=[(1333, 640), (1333, 800)], keep_ratio=True)",
            KEEP,
            {"sizes": [640, 800]},
        ),
        (
            "dict(type='RandomResize', scale=[(1333, 480), (1333, 960)], keep_ratio=True)",
            KEEP,
            {"sizes": {"min": 480, "max": 960}},
        ),
        (
            "dict(type='Resize', img_scale=[(1333, 9), (1333, 99)], "
            "multiscale_mode='value', keep_ratio=True)",
            KEEP,
            {"sizes": [9, 99]},
        ),
        (
            f"{KEEP}, dict(type='Rotate'), "
            f"dict(type='Albu', transforms=[dict(type='Blur'), dict(type='Mine')])",
            KEEP,
            {"unmodeled": ["Rotate", "Mine"]},
        ),
        (
            f"dict(type='RandomChoice', transforms=[[{KEEP}], []])",
            KEEP,
            {"unmodeled": ["RandomChoice"]},
        ),
        (
            "dict(type='RandomResize', scale=(640, 640), ratio_range=(0.1, 2), keep_ratio=True), "
            "dict(type='RandomCrop', crop_size=(640, 640)), "
            "dict(type='FilterAnnotations', min_gt_bbox_wh=(3, 3))",
            SQUARE,
            {"zoom": {"min": 0.1, "max": 2}, "crop": {"kind": "window"}, "min_side": 3},
        ),
        (
            "dict(type='Expand', ratio_range=(1, 3)), dict(type='MinIoURandomCrop'), "
            "dict(type='Resize', scale=(320, 320))",
            "dict(type='Resize', scale=(640, 640))",
            {
                "sizes": [320],
                "crop": {"kind": "ssd", "zoom_out": 3, "every_object": True},
                "min_visible": 0.5,
            },
        ),
        (
            "dict(type='Mosaic', img_scale=(640, 640)), "
            "dict(type='YOLOv5RandomAffine', max_shear_degree=0)",
            SQUARE,
            {
                "zoom": {"min": 0.5, "max": 1.5},
                "crop": {"kind": "mosaic"},
                "min_visible": 0.1,
                "min_side": 2,
                "unmodeled": ["max_rotate_degree"],
            },
        ),
        ("*build_pipeline()", KEEP, None),
    ],
)
def test_the_training_table(written, training, train, test, expected):
    assert training(written(pipelines(train, test))) == expected


def test_a_test_pipeline_that_does_not_resize(written):
    for steps in ("dict(type='LoadImageFromFile')", "dict(type='Resize', scale_factor=1.0)"):
        assert written(pipelines("", steps)).detector().place(64, 96).shape == (64, 96)
    assert written(pipelines("", "dict(type='Resize', scale_factor=2.0)")).detector().resize is None


def test_mmyolo_has_yolov5s_rules(written, differences):
    sizes = [list(level) for level in load("yolov5").recipe.wh]
    text = f"""model = dict(bbox_head=dict(type='YOLOv5Head', prior_generator=dict(
        type='mmdet.YOLOAnchorGenerator', strides=[8, 16, 32], base_sizes={sizes})))
test_pipeline = [dict(type='LetterResize', scale=(640, 640))]"""
    assert not differences(written(text), "yolov5") & {"resize", "anchors", "matching", "training"}


def test_scrfd_has_its_presets_rules(written, differences):
    text = """model = dict(bbox_head=dict(type='SCRFDHead', use_kps=True, anchor_generator=dict(
    type='AnchorGenerator', ratios=[1], scales=[1, 2],
    base_sizes=[16, 64, 256], strides=[8, 16, 32])))
train_cfg = dict(assigner=dict(type='ATSSAssigner', topk=9))
crop = dict(type='RandomSquareCrop', crop_choice=[0.5, 2])
data = dict(
    train=dict(pipeline=[crop, dict(type='Resize', img_scale=(640, 640), keep_ratio=False)]),
    test=dict(pipeline=[dict(type='Resize', img_scale=(640, 640)),
        dict(type='Pad', size=(640, 640))]))
"""
    source = written(text)
    assert not differences(source, "scrfd") & {"framework", "anchors", "matching", "decoding"}
    detector = source.detector()
    assert (detector.training.zoom, detector.training.resize.short) == ((2, 0.5), 640)
    assert detector.place(100, 200)[2:6] == (320, 640, 640, 640)


def test_a_resize_in_the_data_preprocessor_counts_for_training(written, training):
    augments = "[dict(type='BatchResize', scale=(512, 512)), dict(type='BatchMixUp')]"
    text = (
        pipelines("dict(type='RandomFlip')")
        + f"\nmodel = dict(data_preprocessor=dict(batch_augments={augments}))"
    )
    assert training(written(text)) == {"resize": SMALL, "unmodeled": ["BatchMixUp"]}


@pytest.mark.parametrize(("setting", "center"), [("", 4), (", offset=0", 0)])
def test_a_point_generator_gives_one_point_in_each_cell(written, setting, center):
    generator = f"dict(type='MlvlPointGenerator', strides=[8, 16]{setting})"
    text = f"model = dict(bbox_head=dict(type='RTMDetHead', anchor_generator={generator}))"
    lattice = written(text).detector().lattice(64)
    assert (lattice.total, lattice.levels[0].x.center(0)) == (8 * 8 + 4 * 4, center)


@pytest.mark.parametrize(("enlarges", "small"), [(True, (256, 512)), (False, (100, 200))])
def test_letter_resize_is_a_letterbox_that_may_leave_small_images_alone(written, enlarges, small):
    step = f"dict(type='LetterResize', scale=(512, 512), allow_scale_up={enlarges})"
    detector = written(f"{RPN.partition('data =')[0]}test_pipeline = [{step}]").detector()
    for image, resized in (((100, 200), small), ((1000, 2000), (256, 512))):
        placed = detector.place(*image)
        assert (placed.resized_height, placed.resized_width) == resized
        assert (placed.tensor_height, placed.top) == (512, (512 - resized[0]) // 2)


def test_a_crops_own_minimum_ious_are_read(written):
    steps = "[dict(type='MinIoURandomCrop', min_ious=(0.4, 0.8))]"
    training = written(f"{SSD300}train_pipeline = {steps}").detector().training
    assert (training.crop.min_ious, training.unmodeled) == ((0.4, 0.8, 0), ())


def test_of_two_stages_with_anchors_the_first_is_read(written):
    text = "_base_ = 'mmdet_small.py'\nmodel = dict(roi_head={{_base_.model.bbox_head}})\n"
    source = written(text + "model['roi_head']['anchor_generator']['octave_base_scale'] = 6")
    assert source.detector().recipe.sizes == 2


def test_a_schedule_or_runtime_in_an_installed_package_is_not_needed(written):
    bases = ["mmdet::_base_/schedules/schedule_2x.py", "mmdet::_base_/default_runtime.py"]
    text = f"_base_ = {[*bases, 'mmdet_small.py']}\noptim_wrapper = dict(optimizer=dict(lr=0.1))"
    assert written(text).detector() == load("mmdet_small.py")
