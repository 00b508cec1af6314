"""Each framework's cap on detections: read from its config, counted, and written back."""

import numpy as np
import pytest

import anchorcli

GENERATOR = "anchor_generator=dict(type='AnchorGenerator', scales=[8], ratios=[1], strides=[16])"
NMS = "nms=dict(type='nms', iou_threshold=0.6)"
TRAIN = "dict(assigner=dict(type='MaxIoUAssigner', pos_iou_thr=0.5, neg_iou_thr=0.4))"
SECOND_STAGE = "nms.max_final_detections"
# A config that returns at most 70 detections, the key that holds that, and the framework's word.
CONFIGS = {
    "atss": (
        f"model = dict(bbox_head=dict(type='ATSSHead', {GENERATOR}), train_cfg={TRAIN},"
        f" test_cfg=dict({NMS}, max_per_img=70))",
        "nms.max_detections",
        "max_per_img=500,",
    ),
    "yolact": (
        f"model = dict(bbox_head=dict(type='YOLACTHead', {GENERATOR}), train_cfg={TRAIN},"
        " test_cfg=dict(iou_thr=0.5, max_per_img=70))",
        "nms.max_detections",
        "max_per_img=500,",
    ),
    "mmdetection faster r-cnn": (
        f"model = dict(rpn_head=dict(type='RPNHead', {GENERATOR}), train_cfg=dict(rpn={TRAIN}),"
        f" test_cfg=dict(rpn=dict({NMS}, max_per_img=1000), rcnn=dict(max_per_img=70)))",
        SECOND_STAGE,
        "max_per_img=500,",
    ),
    "detectron2 faster r-cnn": (
        "MODEL: {META_ARCHITECTURE: GeneralizedRCNN}\nTEST: {DETECTIONS_PER_IMAGE: 70}",
        SECOND_STAGE,
        "  DETECTIONS_PER_IMAGE: 500",
    ),
    "detectron2 retinanet": (
        "MODEL: {META_ARCHITECTURE: RetinaNet}\nTEST: {DETECTIONS_PER_IMAGE: 70}",
        "nms.max_detections",
        "  DETECTIONS_PER_IMAGE: 500",
    ),
    "tensorflow faster r-cnn": (
        """model { faster_rcnn { image_resizer { keep_aspect_ratio_resizer {} }
        first_stage_anchor_generator { grid_anchor_generator { scales: 1 aspect_ratios: 1 } }
        second_stage_post_processing { batch_non_max_suppression { max_total_detections: 70 } }
        } }""",
        SECOND_STAGE,
        "max_total_detections: 500",
    ),
}


@pytest.fixture
def crowd(tmp_path):
    """One image with 90 boxes."""
    rows = [f"a.jpg,{x},10,{x + 9},40,thing,900,900" for x in np.arange(90) * 10]
    path = tmp_path / "crowd.csv"
    path.write_text("\n".join(["filename,xmin,ymin,xmax,ymax,class,width,height", *rows]))
    return anchorcli.read_dataset(path)


@pytest.mark.parametrize(("text", "key", "line"), CONFIGS.values(), ids=CONFIGS)
def test_a_configs_cap_is_counted_and_can_be_raised(written, crowd, text, key, line):
    source = written(text)
    assert anchorcli.coverage(source.detector(), crowd).over_max_detections == 90 - 70
    assert line in anchorcli.config_lines(source.detector({key: 500}), source).lines


def test_a_proposal_network_alone_has_no_second_stage(written):
    nms = written("MODEL: {META_ARCHITECTURE: ProposalNetwork}").detector().nms
    assert (nms.max_detections, nms.max_final_detections) == (1000, None)
