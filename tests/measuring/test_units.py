import numpy as np
import pytest
import tifffile
from drawn import counted, squares

from synthgen import InputError
from training.measuring.measurements import measure

FOUND = counted(squares())


def imagej(unit, per_unit, down=None, **more):
    return {"imagej": True, "resolution": (per_unit, down or per_unit), "metadata": {"unit": unit, **more}}


def ome(**stated):
    return {"ome": True, "metadata": {f"PhysicalSize{key}": value for key, value in stated.items()}}


def area(tmp_path, tags, **options):
    """Of a square of 100 pixels, with its unit."""
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((60, 100), np.uint16), **tags)
    objects = measure(FOUND, tmp_path / "a.tif", **options).objects
    return pytest.approx(objects["area"][0]), objects["unit"][0]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (imagej("micron", 2), (25, "um")),
        (imagej("\\u00B5m", 2), (25, "um")),
        (imagej("um", 2, 4), (12.5, "um")),
        (imagej("mm", 10, 0.01, yunit="um"), (1, "mm")),
        (imagej("inch", 412.5), (100 / 412.5**2, "inch")),
        (imagej("arcsec", 5), (4, "arcsec")),
        (ome(X=0.5, Y=0.25), (12.5, "um")),
        (ome(X=0.5), (25, "um")),
        (ome(X=200, XUnit="nm", Y=0.2, YUnit="µm"), (4e6, "nm")),
        ({"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}, (25, "um")),
    ],
)
def test_a_files_calibration_is_used(tmp_path, tags, expected):
    assert area(tmp_path, tags) == expected


@pytest.mark.parametrize(
    "tags",
    [
        {},
        {"resolution": (72, 72), "resolutionunit": "INCH"},
        {"resolution": (1200, 1200), "resolutionunit": "INCH"},
        {"resolution": (118.11, 118.11), "resolutionunit": "CENTIMETER"},
        {"imagej": True, "resolution": (2, 2)},
        imagej("pixel", 1),
        imagej("inch", 72),
        imagej("inch", 300),
        imagej("cm", 28.35),
        imagej("um", (0, 1)),
        ome(X=352.7778, Y=352.7778),
        ome(X=0.0, Y=0.0),
        ome(X="n/a"),
    ],
)
def test_a_size_for_printing_or_a_broken_one_is_no_calibration(tmp_path, tags):
    assert area(tmp_path, tags) == (100, "px")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"pixel_size": 3}, (900, "custom")),
        ({"pixel_size": 3, "unit": "µm"}, (900, "um")),
        ({"pixel_size": 1}, (100, "px")),
        ({"unit": "pixels"}, (100, "px")),
        ({"unit": "mm"}, (25e-6, "mm")),
    ],
)
def test_the_user_overrules_or_converts(tmp_path, options, expected):
    assert area(tmp_path, imagej("um", 2), **options) == expected


@pytest.mark.parametrize(("tags", "cause"), [({}, "has no calibration"), (imagej("arcsec", 5), "in arcsec")])
def test_a_unit_that_cannot_be_had_is_refused(tmp_path, tags, cause):
    with pytest.raises(InputError, match=f"a.tif: .*{cause}.* need pixel_size"):
        area(tmp_path, tags, unit="um")


def test_oblong_pixels_turn_with_the_picture(tmp_path):
    turned = {"extratags": [(274, "H", 1, 6)], **imagej("um", 2, 4)}
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((100, 60), np.uint16), **turned)
    assert measure(FOUND, tmp_path / "a.tif").pixel_size == (0.25, 0.5, "um")
