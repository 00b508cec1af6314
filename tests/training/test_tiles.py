from dataclasses import replace

import numpy as np
import pytest

from anchorcli import Dataset, InputError, Shape
from anchorcli.base.boxes import box_area
from anchorcli.training.tiles import slice_images


def starts(side, size, overlap):
    """Step along until a tile reaches the edge, and move that one back."""
    found = [0]
    while found[-1] + size < side:
        found.append(found[-1] + size - int(overlap * size))
    return [*found[:-1], max(side - size, 0)]


@pytest.mark.parametrize("seed", range(20))
def test_each_box_goes_to_the_tile_that_shows_most_of_it(seed):
    rng = np.random.default_rng(seed)
    shapes, tile = rng.integers(20, 400, (3, 2)), Shape(*rng.integers(30, 200, 2).tolist())
    overlap, image = rng.choice([0, 0.2, 0.55]), np.repeat(np.arange(3), 8)
    ends = np.sort(rng.random((24, 2, 2)), 1) * shapes[image, None, ::-1]
    data = Dataset("csv", list("abc"), shapes, ends.reshape(-1, 4), image, 0 * image, ["a"])
    tiles = slice_images(data, tile, overlap)
    grids = [
        np.array(
            [
                [x, y, x + tile.width, y + tile.height]
                for y in starts(h, tile.height, overlap)
                for x in starts(w, tile.width, overlap)
            ]
        )
        for h, w in shapes
    ]
    assert tiles.per_image == pytest.approx(np.mean([len(grid) for grid in grids]))
    for row, box in enumerate(data.boxes[tiles.order]):
        grid = grids[image[row]]
        most = box_area(box.clip(np.tile(grid[:, :2], 2), np.tile(grid[:, 2:], 2))).max()
        assert tiles.origins[tiles.dataset.image[row]].tolist() in grid[:, :2].tolist()
        assert tiles.lost[row] == (most < 0.1 * box_area(box))
        assert tiles.lost[row] or box_area(tiles.dataset.boxes[row]) == pytest.approx(most)


def test_tiles_cannot_overlap_wholly():
    data = Dataset("csv", ["a"], [(9, 9)], [[0, 0, 1, 1]], [0], [0], ["a"])
    with pytest.raises(InputError, match="0 to under 1"):
        slice_images(data, Shape(4, 4), 1)


def test_tiles_do_not_keep_the_ids_of_whole_images():
    dataset = Dataset.from_arrays([[[0, 0, 9, 9], [500, 500, 520, 520]]], (600, 600))
    tiled = slice_images(replace(dataset, image_ids=[7]), Shape(128, 128), 0).dataset
    assert tiled.subset([False, True]).boxes.tolist() == [[28, 28, 48, 48]]
