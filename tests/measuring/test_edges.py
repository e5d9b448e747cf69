import math

import cv2
import numpy as np
import pytest
import shapely
import tifffile
from drawn import painted

import training
from training.measuring.edges import snap_to_edges

CENTERS = [(30.3 + 50 * column, 30.6 + 50 * row) for row in range(3) for column in range(4)]


def discs(radius, centers=CENTERS):
    return painted([shapely.Point(center).buffer(radius, 32) for center in centers], 160, 210)


def photo(labels, color=(200, 60, 40), blur=0.8, noise=3):
    image = cv2.GaussianBlur(np.where(labels[..., None] > 0, color, 120).astype(np.float32), (0, 0), blur)
    return (image + np.random.default_rng(0).normal(0, noise, image.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("error", [-1.5, 1.5])
@pytest.mark.parametrize("radius", [7, 18])
def test_an_outline_that_is_off_moves_onto_a_clear_edge(radius, error):
    true = discs(radius)
    assert (snap_to_edges(discs(radius + error), photo(true)) != true).sum() < 0.03 * (true > 0).sum()


@pytest.mark.parametrize("look", [{"noise": 40}, {"color": (123, 123, 123), "noise": 0}])
def test_an_outline_stays_where_the_edge_is_unclear(look):
    assert np.array_equal(snap_to_edges(discs(16), photo(discs(15), **look)), discs(16))


def test_a_settled_object_stays():
    areas = np.bincount(snap_to_edges(discs(16), photo(discs(15)), settled={2}).ravel())
    assert areas[2] == (discs(16) == 2).sum() > 1.1 * areas[1]


def test_touching_objects_keep_their_border():
    centers = [(60, 60), (86, 60)]
    snapped, given = snap_to_edges(discs(16, centers), photo(discs(15, centers))), discs(16, centers)
    assert np.array_equal(snapped[snapped > 0], given[snapped > 0])
    assert ((snapped > 0) != (discs(15, centers) > 0)).sum() < 15


@pytest.mark.parametrize("radius", [8, 16])
def test_counted_discs_of_known_size_and_brightness_measure_within_three_percent(tmp_path, radius):
    inside = discs(radius) > 0
    stack = np.stack([200 + 3000 * inside, 100 + 700 * inside]) + np.random.default_rng(0).normal(0, 8, inside.shape)
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, stack.astype(np.uint16), imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    objects = training.measure(training.count(path, channel=0), path, channel=0).objects
    true = {"area": math.pi * (radius / 4) ** 2, "perimeter": math.pi * radius / 2, "major_axis": radius / 2}
    for name, value in (true | {"mean_0": 3200, "mean_1": 800, "solidity": 1}).items():
        assert objects[name] == pytest.approx([value] * 12, rel=0.03), name
