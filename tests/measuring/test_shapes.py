import math

import numpy as np
import pytest
import shapely
from drawn import awkward, counted, painted
from shapely import affinity
from skimage.measure import regionprops

from synthgen.common.rasters.calibration import PixelSize
from training.measuring.shapes import measure_shapes

DISC = shapely.Point(0, 0).buffer(1, 64)
SHAPES = {
    "small disc": affinity.scale(DISC, 11, 11),
    "disc": affinity.scale(DISC, 40, 40),
    "ellipse": affinity.scale(DISC, 40, 15),
    "square": shapely.box(-15, -15, 15, 15),
    "rod": shapely.box(-40, -8, 40, 8),
    "washer": affinity.scale(DISC, 30, 30) - affinity.scale(DISC, 15, 15),
    "cross": shapely.box(-40, -10, 40, 10) | shapely.box(-10, -40, 10, 40),
}


def measured(shape, pixel=None):
    """Of a shape about the origin, put at 50.3, 49.6 and seen through such pixels."""
    pixel = pixel or PixelSize()
    shape = affinity.translate(shape, 50.3, 49.6)
    seen = affinity.scale(shape, 1 / pixel.width, 1 / pixel.height, origin=(0, 0))
    labels = painted([seen], round(100 / pixel.height), round(100 / pixel.width))
    return {name: column.item() for name, column in measure_shapes(counted(labels), pixel).items()}


@pytest.mark.parametrize("degrees", [0, 17, 40, 115])
@pytest.mark.parametrize("name", SHAPES)
def test_drawn_shapes_measure_within_three_percent(name, degrees):
    shape = affinity.rotate(SHAPES[name], degrees)
    row = measured(shape)
    true = {"area": shape.area, "perimeter": shape.length, "solidity": shape.area / shape.convex_hull.area}
    assert {key: row[key] for key in true} == pytest.approx(true, rel=0.03)
    assert (row["x"], row["y"]) == pytest.approx((50.3, 49.6), abs=0.5)


@pytest.mark.parametrize("pixel", [PixelSize(), PixelSize(0.5, 0.5, "um"), PixelSize(0.4, 1, "um")])
@pytest.mark.parametrize("degrees", [5, 30, 90, 150])
def test_an_ellipse_gives_its_axes_and_its_angle_as_displayed(degrees, pixel):
    shape = affinity.rotate(SHAPES["ellipse"], -degrees)  # y points down
    row = measured(shape, pixel)
    true = {"major_axis": 80, "minor_axis": 30, "eccentricity": math.sqrt(1 - (30 / 80) ** 2), "solidity": 1}
    true |= {"area": shape.area, "perimeter": shape.length, "diameter": math.sqrt(80 * 30)}
    assert {key: row[key] for key in true} == pytest.approx(true, rel=0.015 if pixel.width == pixel.height else 0.03)
    assert row["orientation"] == pytest.approx(degrees, abs=0.5)


def test_axes_agree_with_scikit_image():
    labels = painted([affinity.translate(affinity.rotate(SHAPES["rod"], 25), 50, 50)], 100, 100)
    ours, (theirs,) = measure_shapes(counted(labels), PixelSize()), regionprops(labels)
    assert ours["major_axis"][0] == pytest.approx(theirs.axis_major_length, rel=0.005)
    assert ours["minor_axis"][0] == pytest.approx(theirs.axis_minor_length, rel=0.005)


def test_specks_and_broken_objects_have_sane_figures():
    columns = measure_shapes(counted(awkward()), PixelSize())
    assert columns["area"].tolist() == [192, 16, 51, 1, 8, 150]
    assert columns["solidity"][[0, 1, 3, 4]].tolist() == [0.75, 1, 1, 1]
    assert all(np.isfinite(column).all() for column in columns.values())
    assert (columns["perimeter"] >= math.pi * columns["diameter"]).all() and (columns["minor_axis"] > 0).all()
