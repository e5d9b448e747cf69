import math

import numpy as np
import pytest
import tifffile
from drawn import counted, squares
from PIL import Image

from synthgen import InputError
from training.measuring.measurements import measure

LABELS = squares()
FOUND = counted(LABELS)
# Object i has the value 1000 i + 10 in channel 0, and 33,000 + i in channel 1.
CHANNELS = np.stack([1000 * LABELS + 10, 33_000 + LABELS]).astype(np.uint16)
MEANS = [[1000 * label + 10 for label in range(1, 11)], [33_000 + label for label in range(1, 11)]]


def means(path, **options):
    return [column for name, column in measure(FOUND, path, **options).objects.items() if name.startswith("mean_")]


def append_pages(path):
    for page in CHANNELS:
        tifffile.imwrite(path, page, append=True)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: tifffile.imwrite(path, CHANNELS, imagej=True, metadata={"axes": "CYX"}),
        lambda path: tifffile.imwrite(path, CHANNELS, ome=True, metadata={"axes": "CYX"}),
        lambda path: tifffile.imwrite(path, CHANNELS, metadata=None),
        lambda path: tifffile.imwrite(path, np.dstack(CHANNELS), photometric="minisblack", planarconfig="contig"),
        append_pages,
    ],
    ids=["ImageJ", "OME", "pages", "bands", "appended"],
)
@pytest.mark.parametrize("channel", [0, 1])
def test_every_channel_is_measured_whichever_was_counted(tmp_path, write, channel):
    write(tmp_path / "a.tif")
    assert means(tmp_path / "a.tif", channel=channel) == MEANS


def test_the_chosen_plane_or_the_projection_is_measured(tmp_path):
    stack = np.stack([CHANNELS // 2, CHANNELS, CHANNELS * 0])
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    assert means(tmp_path / "a.tif", channel=0, z="max") == MEANS
    assert means(tmp_path / "a.tif", channel=0, z=2) == [[0] * 10] * 2


def test_time_points_are_not_channels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", CHANNELS, imagej=True, metadata={"axes": "TYX"})
    assert means(tmp_path / "a.tif", channel=1) == MEANS[1:]


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [
        (np.full((60, 100), 7, np.uint8), [7]),
        (np.full((60, 100), 3000, np.uint16), [3000]),
        (np.full((60, 100, 3), (9, 8, 7), np.uint8), [9, 8, 7]),
        (np.full((60, 100, 4), (9, 8, 7, 255), np.uint8), [9, 8, 7]),
    ],
)
def test_a_png_has_the_channels_that_it_stores(tmp_path, pixels, expected):
    Image.fromarray(pixels).save(tmp_path / "a.png")
    assert means(tmp_path / "a.png", channel=0) == [[value] * 10 for value in expected]


def test_a_display_palette_leaves_the_raw_values_alone(tmp_path):
    green = np.outer([0, 257, 0], np.arange(256)).astype(np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", (20 * LABELS).astype(np.uint8), colormap=green)
    assert means(tmp_path / "a.tif") == [list(range(20, 201, 20))]


def test_least_greatest_and_sum():
    values = np.random.default_rng(0).integers(60_000, 65_536, (60, 100, 5)).astype(np.uint16)
    objects = measure(FOUND, values).objects
    inside = values[LABELS == 4, 4].astype(int)
    assert [objects[f"{name}_4"][3] for name in ("min", "max", "sum")] == [inside.min(), inside.max(), inside.sum()]


def test_pixels_without_data_are_left_out(tmp_path):
    values = np.full((60, 100), 2.5, np.float32)
    values[:15, :20], values[LABELS == 2], values[15, 50] = -9999, -9999, np.nan
    tifffile.imwrite(tmp_path / "a.tif", values, extratags=[(42113, "s", 0, "-9999")])
    objects = measure(FOUND, tmp_path / "a.tif").objects
    assert (objects["mean_0"][0], objects["min_0"][0], objects["sum_0"][0], objects["sum_0"][2]) == (
        2.5,
        2.5,
        125,
        247.5,
    )
    assert all(math.isnan(objects[f"{name}_0"][1]) for name in ("mean", "min", "max", "sum"))


def test_a_turned_photo_is_measured_as_displayed(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(LABELS).astype(np.uint8)).save(tmp_path / "a.png", exif=exif)
    assert means(tmp_path / "a.png") == [list(range(1, 11))]


def test_another_picture_than_the_counted_one_is_refused():
    with pytest.raises(InputError, match="is 50x60 pixels, but the objects were counted in 100x60"):
        measure(FOUND, LABELS[:, :50])
