"""The sampler of training draws, on cases worked by hand and against the real loaders."""

import json
from functools import cache

import numpy as np
import pytest

from anchorcli import Dataset, InputError, load, read_dataset, sample_crops
from anchorcli.base.boxes import aligned_iou
from anchorcli.matching import match_inputs
from anchorcli.training.draws import draw_training


def images(boxes, shape=(100, 100), count=1):
    image = np.repeat(np.arange(count), len(boxes))
    names = [str(k) for k in range(count)]
    return Dataset("csv", names, [shape] * count, boxes * count, image, 0 * image, ["a"])


def trained(**table):
    keys = {"input": {"height": 100, "width": 100}, "resize": {"kind": "stretch"}}
    return load("retinanet", keys | {"training": table})


def widths(draws):
    return draws.inputs.boxes[:, 2] - draws.inputs.boxes[:, 0]


def test_each_size_is_drawn_once_and_changes_the_input():
    draws = draw_training(trained(sizes=[200, 50, 100]), images([[0, 0, 10, 10]]))
    assert widths(draws).tolist() == [5, 10, 20]
    assert draws.inputs.shapes.tolist() == [[50, 50], [100, 100], [200, 200]]


def test_sizes_replace_the_short_side_but_not_the_cap_on_the_long_one():
    detector = load("detectron2-retinanet", {"training.sizes": [400, 800]})
    draws = draw_training(detector, images([[0, 0, 200, 100]], (100, 200)))
    assert widths(draws).tolist() == [800, 1333]


def test_a_range_of_sizes_takes_the_multiples_that_the_network_does():
    draws = draw_training(load("yolov3"), images([[0, 0, 10, 10]]))
    assert draws.inputs.shapes[:, 0].tolist() == list(range(320, 609, 32))


def test_a_window_shows_a_small_image_whole_and_a_part_of_a_large_one():
    dot, window = [[49.9, 49.9, 50.1, 50.1], [24.9, 49.9, 25.1, 50.1]], {"kind": "window"}
    small = draw_training(trained(zoom=[0.5], crop=window), images(dot))
    assert (small.count, len(small.objects)) == (4096, 2 * 4096)
    np.testing.assert_allclose(widths(small), 0.1)
    # At twice the size, the window starts 0 to 50 px in: it holds the center, and 25 half the time.
    large = draw_training(trained(zoom=[2], crop=window), images(dot))
    assert np.bincount(large.objects) / large.count == pytest.approx([1, 0.5], abs=0.03)
    assert large.skipped["cropped-out"] == 2 * large.count - len(large.objects)


def test_a_mosaic_shows_a_quarter_of_an_image_on_average():
    # The image's center is 50 px from the joint, which is uniform over the input on each axis.
    draws = draw_training(trained(crop={"kind": "mosaic"}), images([[49.9, 49.9, 50.1, 50.1]]))
    assert len(draws.objects) / draws.count == pytest.approx(0.25, abs=0.02)


def test_a_mosaic_that_zooms_about_its_corner_shows_mostly_its_first_image():
    # The joint is uniform from 50 to 150 px, give or take 10, and an image's center is 50 px before
    # or after it. Before, it is shown unless the shift takes it out (2.5% a side), and after, only
    # if the shift brings it in (2.5%).
    detector = trained(crop={"kind": "mosaic", "pivot": "corner"})
    draws = draw_training(detector, images([[49.99, 49.99, 50.01, 50.01]], count=40_000))
    assert len(draws.objects) / draws.count == pytest.approx(((0.95 + 0.025) / 2) ** 2, abs=0.006)


def test_yolox_shifts_its_mosaic_by_up_to_a_tenth_of_the_input():
    # The joint starts at 50 px, and an image that lies before it ends there.
    detector = trained(crop={"kind": "mosaic", "pivot": "corner"})
    crops = sample_crops([[40, 40, 60, 60]], 100, 20_000, detector=detector)
    assert 40 <= crops.placed[:, 2].min() < 42.5


def test_ssd_tries_forty_patches_before_it_draws_another_mode():
    # Only a patch at the very left holds this center. The other mode is the whole image.
    width, height = np.mgrid[30:100, 30:100]
    rows = (np.minimum(100 - height, 50) - np.maximum(51 - height, 0) + 1) / (101 - height)
    moderate = (width <= 2 * height) & (height <= 2 * width)
    passes = 1 - (1 - (moderate * rows / (101 - width)).mean()) ** 40
    detector = trained(crop={"kind": "ssd", "min_ious": [0]})
    crops = sample_crops([[0, 50, 1, 51]], 100, 20_000, detector=detector)
    assert np.mean(crops.min_iou == 0) == pytest.approx(passes / (1 + passes), abs=0.01)


def test_the_cap_on_boxes_counts_the_four_images_of_a_mosaic_together():
    # At this zoom a mosaic lies inside the input, and its joint is in the middle half of it. So the
    # boxes in the middle of each image are all shown: 4 x 10, of which 25 are kept.
    detector = trained(crop={"kind": "mosaic"}, zoom=[0.5], max_boxes=25)
    draws = draw_training(detector, images([[49, 49, 51, 51]] * 10, count=8))
    assert len(draws.objects) / draws.count == pytest.approx(25 / 4, abs=0.01)
    assert draws.skipped["over-max-boxes"] / draws.count == pytest.approx(15 / 4, abs=0.01)
    # If half of the images have no boxes, 4 mosaics in 16 lose 5 of them, and one loses 15.
    data = Dataset.from_arrays([[[49, 49, 51, 51]] * 10, []] * 4, (100, 100))
    draws = draw_training(detector, data)
    lost = draws.skipped["over-max-boxes"] / draws.count / 10
    assert lost == pytest.approx((4 * 5 + 15) / (16 * 20), abs=0.015)


@pytest.mark.parametrize(("crop", "count"), [({"kind": "window"}, 4096), ({"kind": "ssd"}, 16_384)])
def test_a_small_dataset_is_drawn_often_up_to_a_limit_on_the_boxes(crop, count):
    assert draw_training(trained(crop=crop), images([[9, 9, 90, 90]])).count == count
    crowded = images([[9, 9, 90, 90]] * 1000)
    assert draw_training(trained(crop={"kind": "window"}), crowded).count == 200


def test_a_cut_box_needs_its_visible_share_and_then_its_side():
    table = {"zoom": [2], "crop": {"kind": "window"}}
    data = images([[0, 45, 20, 55]])  # 40 px wide once zoomed, and cut by 0 to 100 px
    half = draw_training(trained(**table, min_visible=0.5), data)
    assert (widths(half).min() > 20, len(half.objects) / half.count) == (
        True,
        pytest.approx(0.2, abs=0.02),
    )
    thin = draw_training(trained(**table, min_side=10), data)
    assert thin.skipped["under-min-side"] / thin.count == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize("every_object", [False, True])
def test_an_ssd_patch_reaches_its_iou_or_the_mode_is_drawn_again(every_object):
    boxes = np.array([[100.0, 100, 400, 400], [150, 150, 300, 300]])
    detector = trained(crop={"kind": "ssd", "every_object": every_object})
    crops = sample_crops(boxes, (500, 500), 600, detector=detector)
    patch = ~np.isnan(crops.min_iou)
    iou = aligned_iou(crops.windows[patch, None].astype(float), boxes)
    assert ((iou.min(1) if every_object else iou.max(1)) >= crops.min_iou[patch]).all()
    assert not crops.fallback.any()
    # With every object, the smaller cannot reach 0.5 beside the larger, so four modes remain.
    assert (~patch).mean() == pytest.approx(1 / 4 if every_object else 1 / 6.2, abs=0.05)


def test_a_zoom_out_shrinks_half_the_draws():
    detector = trained(crop={"kind": "ssd", "zoom_out": 4})
    crops = sample_crops([[0, 0, 500, 500]], (500, 500), 3000, detector=detector)
    side = (crops.placed[:, 2] - crops.placed[:, 0])[np.isnan(crops.min_iou)]
    assert (side.min(), side.max()) == (pytest.approx(25, abs=1), 100)


def test_a_patch_keeps_to_its_area_ratio_and_chance():
    crop = {"kind": "patch", "area": [0.2, 0.5], "ratios": {"min": 1, "max": 2}, "chance": 0.75}
    crops = sample_crops([[450, 450, 550, 550]], (1000, 1000), 1000, detector=trained(crop=crop))
    width, height = (crops.windows[:, 2:] - crops.windows[:, :2])[crops.min_iou == 0].T
    assert len(width) == pytest.approx(750, abs=45)
    assert (np.ptp(width * height / 1e6), (width * height).min()) == pytest.approx(
        (0.3, 2e5), rel=0.03
    )
    assert ((width / height).min(), (width / height).max()) == pytest.approx((1, 2), abs=0.02)


def test_a_patch_is_tried_twenty_times():
    # A patch of half the side holds this center one time in 5 on each axis.
    detector = trained(crop={"kind": "patch", "area": [0.25, 0.25], "ratios": [1, 1]})
    crops = sample_crops([[99, 99, 101, 101]], 1000, 4000, detector=detector)
    assert crops.fallback.mean() == pytest.approx((1 - 1 / 25) ** 20, abs=0.025)


def test_an_ssd_patch_has_at_least_three_tenths_of_each_side():
    crops = sample_crops([[499, 499, 501, 501]], 1000, 4000, detector=trained(crop={"kind": "ssd"}))
    assert 300 <= (crops.windows[:, 2:] - crops.windows[:, :2]).min() < 305


def test_the_ssd_preset_draws_the_papers_crops():
    boxes = [[10, 10, 200, 150]]
    own, plain = (sample_crops(boxes, (300, 400), detector=d) for d in (load("ssd"), None))
    np.testing.assert_array_equal(own.boxes, plain.boxes)


def test_a_seed_repeats_and_a_large_dataset_is_sampled():
    detector, data = load("yolov5"), images([[10, 10, 30, 30]] * 4, count=500)
    first, again, other = (draw_training(detector, data, seed=s, most_boxes=400) for s in (1, 1, 2))
    assert first.count == 100
    assert first.inputs.same_as(again.inputs)
    assert not first.inputs.same_as(other.inputs)


@pytest.mark.parametrize(
    ("table", "key", "remedy"),
    [
        ({"zoom": [2]}, "training.zoom", "window"),
        ({"zoom": {"min": 2, "max": 1}, "crop": {"kind": "window"}}, "training.zoom", "Swap"),
        ({"zoom": 2}, "training.zoom", "a table with min and max"),
        ({"sizes": []}, "training.sizes", "a list"),
        ({"sizes": [512]}, "training.sizes", "input.fixed"),
        ({"sizes": [300], "resize": {"kind": "none"}}, "training.sizes", "training.resize"),
        ({"crop": {"kind": "flip"}}, "training.crop.kind", "mosaic"),
        ({"crop": {"kind": "ssd", "zoom_out": 0.5}}, "training.crop.zoom_out", "from 1"),
        (
            {"crop": {"kind": "patch", "area": [1, 2], "ratios": [1, 1]}},
            "training.crop.area",
            "shares",
        ),
        ({"min_visible": 50}, "training.min_visible", "from 0 to 1"),
        ({"max_box": 9}, "training.max_box", "max_boxes"),
    ],
)
def test_a_table_that_makes_no_sense_names_the_key_and_the_remedy(table, key, remedy):
    with pytest.raises(InputError) as caught:
        draw_training(load("ssd300", {"training": table}), images([[0, 0, 9, 9]]))
    assert key in caught.value.cause
    assert remedy in caught.value.remedy


def test_the_covered_share_is_that_of_the_frameworks_own_loaders(shared):
    read = cache(lambda name: read_dataset(shared / "data/datasets" / name))
    figures = json.loads((shared / "reference/training.json").read_text())["figures"]
    # Each pipeline on one of the four datasets in turn.
    for figure in (figures[4 * k + k % 4] for k in range(len(figures) // 4)):
        keys = {f"training.{k}": v for k, v in (figure["training_overrides"] or {}).items()}
        detector = load(figure["preset"], keys)
        draws = draw_training(detector, read(figure["dataset"]), most_boxes=40_000)
        found = match_inputs(detector, draws.inputs)
        share = 100 * (found.covered if found.known else found.positives > 0).mean()
        assert share == pytest.approx(figure["covered"], abs=figure["tolerance"]), figure
