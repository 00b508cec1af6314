import numpy as np
import pytest

from anchorcli.base.errors import InputError


def scattered(count=200, height=300, width=500, seed=0):
    """Boxes of 20 to 80 px that fill an image, as rows of x1, y1, x2, y2."""
    rng = np.random.default_rng(seed)
    sides = rng.integers(20, 80, (count, 2))
    corners = rng.integers(0, [width, height] - sides)
    return np.hstack([corners, corners + sides])


def table(boxes, columns="x1,y1,x2,y2", size="500,300"):
    rows = (f"{i}.jpg,{size},{','.join(map(str, box))}\n" for i, box in enumerate(boxes))
    return f"image,image_width,image_height,{columns}\n" + "".join(rows)


@pytest.mark.parametrize("odd", [[490, 10, 530, 50], [50, 50, 10, 10], [0, 0, 9000, 9]])
def test_one_odd_row_does_not_hide_corners_in_a_bbox(read, coco, odd):
    rows = [{"bbox": box} for box in [*scattered().tolist(), odd]]
    with pytest.raises(InputError, match="x1, y1, x2, y2"):
        read(coco(*rows, images=[{"id": 7, "height": 300, "width": 500}]))


@pytest.mark.parametrize("seed", range(5))
def test_x_y_w_h_is_a_corner_unless_the_boxes_show_otherwise(read, seed):
    boxes = scattered(seed=seed)
    sides = boxes[:, 2:] - boxes[:, :2]
    assert len(read(table(np.hstack([boxes[:, :2], sides]), "x,y,w,h")).boxes) == 200
    with pytest.raises(InputError, match="x and y are the center"):
        read(table(np.hstack([boxes[:, :2] + sides / 2, sides]), "x,y,w,h"))
    with pytest.raises(InputError, match="a second corner"):
        read(table(boxes, "x,y,w,h"))


@pytest.mark.parametrize("unit", [1, [500, 300, 500, 300]])
def test_centers_are_refused_where_the_format_has_corners(read, coco, unit):
    boxes = scattered()
    sides = boxes[:, 2:] - boxes[:, :2]
    centered = (np.hstack([boxes[:, :2] + sides / 2, sides]) / unit).tolist()
    rows = [{"bbox": box} for box in centered]
    with pytest.raises(InputError, match="starts with its center"):
        read(coco(*rows, images=[{"id": 7, "height": 300, "width": 500}]))
    with pytest.raises(InputError, match="x and y are the center"):
        read(table(centered, "xmin,ymin,w,h"))


def test_boxes_that_pass_every_edge_are_not_taken_for_centers(read, coco):
    boxes = scattered() + np.array([-30, -30, 30, 30])
    rows = [{"bbox": [x1, y1, x2 - x1, y2 - y1]} for x1, y1, x2, y2 in boxes.tolist()]
    assert len(read(coco(*rows, images=[{"id": 7, "height": 300, "width": 500}])).boxes) == 200


def test_a_mix_of_units_names_the_odd_line(read):
    pixels, fractions = scattered(30).tolist(), (scattered(30) / [500, 300, 500, 300]).tolist()
    with pytest.raises(InputError, match=r"line 32: a box of 30\.jpg is in pixels"):
        read(table([*fractions, pixels[0]]))
    with pytest.raises(InputError, match=r"line 32: a box of 30\.jpg is in fractions"):
        read(table([*pixels, fractions[0]]))


def test_one_speck_in_a_corner_is_not_a_fraction(read):
    assert len(read(table([*scattered().tolist(), [0, 0, 1.5, 1.5]])).boxes) == 201


def test_an_image_shape_that_the_boxes_contradict_is_refused(read):
    text = table([*scattered(), [9000, 0, 9001, 5]], size=",")
    assert read(text, image_shape="300x500").skipped == {"outside": 1}
    with pytest.raises(InputError, match="image_shape='300x500'"):
        read(text, image_shape="500x300")
    with pytest.raises(InputError, match="true size"):
        read(text, image_shape=224)


@pytest.mark.parametrize(("size", "message"), [("300,500", "swapped"), ("250,150", "drawn on")])
def test_stated_sizes_that_the_boxes_contradict_are_refused(read, size, message):
    with pytest.raises(InputError, match=message):
        read(table(scattered(), size=size))


def is_refused(read, text, **options):
    try:
        read(text, **options)
    except InputError:
        return True
    return False


FINE, TALL = [10, 10, 60, 60], [10, 380, 60, 420]  # The second fits only 500 px of height.
BEYOND, INVERTED, SPECK = [900, 900, 950, 950], [60, 60, 10, 10], [0, 0, 1.5, 1.5]


@pytest.mark.parametrize(
    ("odd", "allowed", "fine"),
    [(INVERTED, 4, 1), (INVERTED, 10, 30), (BEYOND, 10, 30), (TALL, 10, 490), (SPECK, 5, 500)],
)
def test_the_most_odd_boxes_that_are_put_down_to_sloppy_labeling(read, odd, allowed, fine):
    assert not is_refused(read, table([FINE] * fine + [odd] * allowed))
    assert is_refused(read, table([FINE] * fine + [odd] * (allowed + 1)))


@pytest.mark.parametrize(("unexplained", "refused"), [(2, True), (3, False)])
def test_a_swap_is_blamed_only_if_it_explains_nearly_every_odd_box(read, unexplained, refused):
    assert is_refused(read, table([FINE] * 200 + [TALL] * 23 + [BEYOND] * unexplained)) == refused


def test_a_coordinate_of_two_is_in_pixels(read):
    assert read(table([[0.5, 0.5, 1.99, 1.99]], size=",")).normalized
    assert not read(table([[0.5, 0.5, 2, 2]], size=",")).normalized


@pytest.mark.parametrize(
    ("right", "count", "misfits", "refused"),
    [(280, 11, 10, True), (280, 9, 0, False), (280, 11, 11, False), (274, 50, 0, False)],
)
def test_a_size_is_taken_for_a_corner_if_many_boxes_pass_the_edge_by_far(
    read, right, count, misfits, refused
):
    boxes = [[right - 5, 10, right, 60]] * count + [[50, 50, 9, 9]] * misfits
    assert is_refused(read, table(boxes + [FINE] * (100 - len(boxes)), "x,y,w,h")) == refused


@pytest.mark.parametrize(("past", "refused"), [(4, False), (6, True)])
def test_boxes_that_pass_the_edge_by_rounding_are_not_taken_for_centers(read, past, refused):
    boxes = [[460 + past, 100 + k, 40, 40] for k in range(9)]
    assert is_refused(read, table(boxes, "x,y,w,h")) == refused


def test_only_a_small_side_with_a_fraction_has_a_thousands_mark(read):
    assert is_refused(read, table([FINE], size="99.999,300"))
    assert not is_refused(read, table([FINE], size="100.5,300"))


def test_inverted_boxes_are_refused_in_any_format(tree, voc, read):
    start, item = voc(xmin=50).removesuffix("</annotation>").split("<object>")
    with pytest.raises(InputError, match="5 of 5 boxes are inverted"):
        read(start + f"<object>{item}" * 5 + "</annotation>")
