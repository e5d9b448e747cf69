import io
import json

import numpy as np
import pytest
import roifile
import shapely
import tifffile
from drawn import awkward, counted
from hypothesis import given
from hypothesis.extra.numpy import arrays
from PIL import Image

from synthgen.common.reading import read_raster
from training.measuring.exports import label_tiff
from training.measuring.measurements import measure
from training.measuring.outlines import mask_area

LABELS = awkward()
GROUPS = ["ring", "cell 🔬\nb", "ring", "ring", "ring", "ring"]
MEASURED = measure(counted(LABELS, GROUPS, by_user=[2]), LABELS, pixel_size=0.25, unit="µm")


def filled(shape, frame=LABELS.shape):
    y, x = np.indices(frame) + 0.5
    return shapely.contains_xy(shape, x, y)


@given(arrays(bool, (7, 8), fill=None).filter(np.any))
def test_an_outline_is_valid_and_holds_exactly_its_pixels(mask):
    area = mask_area(mask, np.zeros(2, int))
    assert area.is_valid and area.area == mask.sum() and np.array_equal(filled(area, mask.shape), mask)


def test_the_label_tiff_has_the_ids_and_the_calibration(tmp_path):
    (tmp_path / "a.tif").write_bytes(MEASURED.export("labels"))
    assert np.array_equal(Image.open(tmp_path / "a.tif"), LABELS)
    assert read_raster(tmp_path / "a.tif").pixel_size == (0.25, 0.25, "um")
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.imagej_metadata["by_user"] == 2 and tiff.asarray().dtype == np.uint16


def test_ids_past_sixteen_bits_are_kept():
    labels = np.arange(260 * 260).reshape(260, 260)
    assert np.array_equal(tifffile.imread(io.BytesIO(label_tiff(counted(labels), {}, MEASURED.pixel_size))), labels)


def test_each_roi_covers_its_object(tmp_path):
    (tmp_path / "a.zip").write_bytes(MEASURED.export("imagej"))
    rois = roifile.roiread(tmp_path / "a.zip")
    assert [(roi.name, roi.group) for roi in rois] == [(f"000{id}", 1 + (id == 2)) for id in range(1, 7)]
    assert rois[1].props == "group: cell \\ud83d\\udd2c\\nb\nby_user: true\n"
    for id, roi in enumerate(rois, 1):
        rings = [filled(shapely.Polygon(ring)) for ring in roi.coordinates(multi=True)]
        assert np.array_equal(np.logical_xor.reduce(rings), id == LABELS)
        assert [roi.left, roi.top, roi.right, roi.bottom] == MEASURED.found.boxes[id - 1].tolist()


def test_each_feature_covers_its_object_and_has_what_qupath_reads():
    content = MEASURED.export("geojson")
    shapes, features = shapely.from_geojson(content).geoms, json.loads(content)["features"]
    assert len(shapes) == len(features) == 6
    for id, (shape, feature) in enumerate(zip(shapes, features, strict=True), 1):
        properties = feature["properties"]
        assert shape.is_valid and np.array_equal(filled(shape), id == LABELS)
        assert (properties["objectType"], properties["classification"]["name"]) == ("detection", GROUPS[id - 1])
        assert properties["measurements"]["area"] == shape.area / 16 and properties["measurements"]["mean_0"] == id
        assert properties["metadata"] == {"unit": "um", "by_user": "true" if id == 2 else "false"}


@pytest.mark.parametrize(("form", "name"), [("labels", "a.tif"), ("imagej", "a.zip"), ("geojson", "a.geojson")])
def test_an_export_serves_as_regions(tmp_path, form, name):
    (tmp_path / name).write_bytes(MEASURED.export(form))
    areas = measure(counted(LABELS), LABELS, regions=[tmp_path / name]).regions["area"]
    assert areas == np.bincount(LABELS.ravel())[1:].tolist()


def test_a_picture_with_no_objects_exports_empty_files(tmp_path):
    nothing = measure(counted(LABELS * 0), LABELS)
    (tmp_path / "a.zip").write_bytes(nothing.export("imagej"))
    assert roifile.roiread(tmp_path / "a.zip") == json.loads(nothing.export("geojson"))["features"] == []
    assert not tifffile.imread(io.BytesIO(nothing.export("labels"))).any()
