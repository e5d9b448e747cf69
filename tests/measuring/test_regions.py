import json
import math
import zipfile

import cv2
import numpy as np
import pytest
import tifffile
from drawn import awkward, counted, squares
from PIL import Image
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

import training
from synthgen import InputError
from training.measuring.measurements import measure

LABELS = squares()
LEFT = [[0, 0], [40, 0], [40, 60], [0, 60], [0, 0]]  # holds four squares
HOLE = [[5, 5], [15, 5], [15, 25], [5, 25], [5, 5]]  # around the first


def within(*regions, **options):
    return measure(counted(LABELS), LABELS, regions=regions, **options)


def tally(*regions):
    table = within(*regions).regions
    return {
        name: (count, round(area))
        for name, count, area in zip(table["region"], table["count"], table["area"], strict=True)
    }


def test_objects_outside_are_left_out_and_ids_have_no_gaps():
    result = within((100, 60, 60, 0), pixel_size=0.5, unit="mm")
    assert result.objects["id"] == [1, 2, 3, 4] and result.objects["mean_0"] == [4, 5, 9, 10]
    assert [LABELS[result.found.labels == id].mean() for id in range(1, 5)] == [4, 5, 9, 10]
    assert result.regions == {"region": ["region 1"], "count": [4], "area": [600], "density": [4 / 600], "unit": ["mm"]}


def test_a_circle_and_a_region_that_leaves_the_picture():
    assert tally((30, 30, 16), (80, -50, 500, 500)) == {"region 1": (2, round(math.pi * 256)), "region 2": (2, 1200)}


@pytest.mark.parametrize(
    ("regions", "areas"), [([], [4800]), ([(70, 0, 100, 60), (90, 0, 100, 60)], [600, 0])], ids=["picture", "regions"]
)
def test_density_is_over_the_pixels_with_data(regions, areas):
    mosaic = LABELS.astype(float)
    mosaic[:, 80:] = np.nan
    assert measure(counted(LABELS), mosaic, regions=regions).regions["area"] == areas


def test_a_centre_on_a_border_is_counted_once():
    assert within((0, 0, 30, 60), (30, 0, 100, 60)).regions["count"] == [2, 8]


def test_nested_regions_each_count_all_theirs_but_no_object_is_in_two_rows_of_counts():
    found = counted(LABELS, ["a"] * 5 + ["b"] * 5)
    result = measure(found, LABELS, regions={"dish": (0, 0, 100, 60), "spot": (10, 15, 8)})
    assert result.regions["count"] == [10, 1] and result.objects["region"] == ["spot"] + ["dish"] * 9
    assert result.counts == {"region": ["dish", "dish", "spot", "spot"], "group": ["a", "b"] * 2, "count": [4, 5, 1, 0]}


def left_mask(value=255, dtype=np.uint8):
    mask = np.zeros((60, 100), dtype)
    mask[:, :40] = value
    return mask


@pytest.mark.parametrize(
    ("name", "pixels"),
    [
        ("m.png", left_mask()),
        ("m.png", left_mask(1)),
        ("m.png", left_mask() > 0),
        ("m.tif", left_mask(1, np.float32)),
        ("m.jpg", left_mask()),
        ("m.png", cv2.GaussianBlur(left_mask(), (0, 0), 2)),
        ("m.png", np.dstack([left_mask(0), left_mask(0), left_mask(200)])),
        ("m.png", np.dstack([left_mask(0)] * 3 + [left_mask()])),
    ],
    ids=["255", "1", "bits", "float", "JPEG", "feathered", "blue", "black on transparent"],
)
def test_a_mask_picture(tmp_path, name, pixels):
    Image.fromarray(pixels).save(tmp_path / name)
    assert tally(tmp_path / name) == {"m": (4, 2400)}


def test_each_value_of_a_label_picture_is_a_region(tmp_path):
    wells = left_mask(300, np.uint16)
    wells[:30, 40:], wells[50:, 90:] = 7, 7
    tifffile.imwrite(tmp_path / "wells.tif", wells)
    assert tally(tmp_path / "wells.tif") == {"wells 7": (3, 1900), "wells 300": (4, 2400)}


def test_imagej_rois(tmp_path):
    path = [number for ring in (LEFT, HOLE) for i, point in enumerate(ring) for number in (min(i, 1), *point)]
    spline = ImagejRoi.frompoints([[30, 10], [50, 30], [30, 50], [10, 30]], name="spline")
    spline.options |= ROI_OPTIONS.SPLINE_FIT
    rois = [
        ImagejRoi(roitype=ROI_TYPE.RECT, name="box", right=40, bottom=60),
        ImagejRoi(roitype=ROI_TYPE.OVAL, name="oval", left=40, right=100, bottom=30),
        ImagejRoi.frompoints([[0, 0], [100, 0], [0, 40]], name="wedge"),
        ImagejRoi(roitype=ROI_TYPE.RECT, name="holed", shape_roi_size=len(path), multi_coordinates=np.float32(path)),
        spline,
    ]
    with zipfile.ZipFile(tmp_path / "RoiSet.zip", "w") as archive:
        archive.writestr("__MACOSX/._box.roi", b"\0")
        for roi in rois:
            archive.writestr(f"set/{roi.name}.roi", roi.tobytes())
    found = tally(tmp_path / "RoiSet.zip")
    assert found.pop("spline") == (2, pytest.approx(math.pi * 400, rel=0.04))
    assert found == {"box": (4, 2400), "oval": (3, 1414), "wedge": (3, 2000), "holed": (3, 2200)}
    rois[0].tofile(tmp_path / "one.roi")
    assert tally(tmp_path / "one.roi") == {"box": (4, 2400)}


def feature(rings, **properties):
    return {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": rings}, "properties": properties}


TUMOR = feature([LEFT, HOLE], objectType="annotation", classification={"name": "Tumor"})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"type": "FeatureCollection", "features": [TUMOR, feature([HOLE], objectType="cell")]}, {"Tumor": (3, 2200)}),
        ([TUMOR, TUMOR], {"Tumor": (3, 2200), "Tumor 2": (3, 2200)}),
        (feature([LEFT], name="mine"), {"mine": (4, 2400)}),
        ({"type": "MultiPolygon", "coordinates": [[LEFT]]}, {"region 1": (4, 2400)}),
        (feature([[[0, 0], [100, 60], [100, 0], [0, 60], [0, 0]]], name="bow"), {"bow": (4, 3000)}),
    ],
)
def test_geojson(tmp_path, content, expected):
    (tmp_path / "a.geojson").write_text(json.dumps(content), encoding="utf-8-sig")
    assert tally(tmp_path / "a.geojson") == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.geojson", b"{", "cannot be read as GeoJSON"),
        ("a.geojson", b"[]", "holds no region"),
        ("a.geojson", b'{"type": "Point", "coordinates": [1, 2]}', "is Point, not a Polygon"),
        ("a.geojson", json.dumps(feature([[[0, 0], [math.nan, 9], [9, 0], [0, 0]]])).encode(), "not a number"),
        ("a.geojson", json.dumps(feature([[[8.1, 47.1], [8.2, 47.1], [8.2, 47.2]]])).encode(), "covers no pixel"),
        ("a.roi", ImagejRoi(roitype=ROI_TYPE.LINE, x2=9, y2=9).tobytes(), "is a line"),
        ("a.roi", b"Iout", "cannot be read as an ImageJ ROI"),
        ("a.zip", b"PK", "cannot be read as an ImageJ ROI"),
        ("a.png", np.zeros((60, 100), np.uint8), "holds no region"),
        ("a.png", np.full((30, 50), 255, np.uint8), "is 50x30 pixels, and the picture 100x60"),
        ("a.jpg", np.tile(np.arange(0, 200, 2, dtype=np.uint8), (60, 1)), "no clear mask"),
    ],
)
def test_an_unusable_file_is_named_with_the_cause(tmp_path, name, content, cause):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    else:
        Image.fromarray(content).save(tmp_path / name)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        within(tmp_path / name)


@pytest.mark.parametrize(
    ("region", "cause"),
    [((1, 2), "four numbers"), ((5, 5, math.nan), "four numbers"), ((5, 5, -2), "is empty"), ((500, 5, 9), "no pixel")],
)
def test_unusable_numbers_are_refused(region, cause):
    with pytest.raises(InputError, match=cause):
        within(region)


@pytest.mark.parametrize(
    ("filters", "kept"),
    [
        ({"min_area": 16}, [1, 2, 3, 6]),
        ({"min_area": 0.16, "max_area": 0.51, "pixel_size": 0.1}, [2, 3]),
        ({"exclude_edge": True}, [1, 2, 3, 4, 5]),
        ({"min_area": 9, "regions": [(0, 0, 22, 40)]}, [1, 2]),
        ({"max_area": 0}, []),
    ],
)
def test_filters(filters, kept):
    result = measure(counted(awkward()), awkward(), **filters)
    assert result.objects["mean_0"] == kept
    assert result.counts["count"] == result.regions["count"] == [len(kept)]


def test_leaving_objects_out_changes_no_pixel_of_the_others(table):
    crowded = table.image.copy()
    for x in range(30, 280, 30):
        cv2.circle(crowded, (x, 60), 17, (200 - x // 4, 40, 40), -1)
    found = training.count(crowded, table.discs[:1])
    result = training.measure(found, crowded, regions=[(0, 0, 135, 240)])
    inside = np.flatnonzero(np.array(training.measure(found, crowded).objects["x"]) < 135) + 1
    assert 0 < len(inside) < found.total and result.found.total == sum(result.found.counts.values()) == len(inside)
    for id, old in enumerate(inside, 1):
        assert np.array_equal(result.found.labels == id, found.labels == old)
