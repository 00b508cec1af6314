"""What several readers share."""

from anchorcli.configs.levels import typical_shape, zoom_range


def test_a_zoom_that_starts_at_nothing_starts_at_a_hundredth():
    assert zoom_range(0, 2) == {"min": 0.01, "max": 2}


def test_the_default_shape_is_at_most_twice_as_wide_as_tall():
    assert typical_shape(600, 10_000, 1) == {"height": 600, "width": 1200}
