import io
import typing

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco_mask

from synthgen import Generator, load_recipe
from synthgen.common.coco import encode_labels_as_rle
from synthgen.common.label_maps import decode_labels, encode_labels
from synthgen.plan.recipe import Pattern, Shape

BARE = [
    *(f"camera.{key}=0" for key in ("blur", "noise", "vignette", "uneven_light")),
    *(f"look.{key}=0" for key in ("shadow", "texture", "relief", "gloss")),
    "background.kinds=flat",
    "size=256",
]


def generator(*overrides, base="inshape"):
    return Generator(load_recipe(base, overrides=overrides))


def grown(mask, pixels):
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2)) > 0


@given(st.sampled_from(["inshape", "coco-repeat", "counter-mix"]), st.integers(0, 10**6))
def test_boxes_are_the_tight_boxes_of_the_masks(base, index):
    sample = generator("size=128", base=base)[index]
    assert set(np.unique(sample.labels)) - {0} == set(range(1, len(sample) + 1))
    assert {len(column) for column in sample.objects.values()} == {len(sample)}
    for label, box in enumerate(sample.objects["bbox"], 1):
        rows, columns = np.nonzero(sample.labels == label)
        assert box == [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]


@pytest.mark.parametrize("index", range(4))
def test_pixels_have_the_labelled_colour_inside_masks_and_the_background_outside(index):
    sample = generator(*BARE)[index]
    assert len(np.unique(sample.image[~grown(sample.labels, 2)], axis=0)) == 1
    checked = 0
    for label, color in enumerate(sample.objects["color"], 1):
        core = ~grown(sample.labels != label, 2)
        # A neighbour's sharp tip may tint a pixel that it covers less than half.
        assert (np.abs(sample.image[core].astype(int) - color).max(1) > 2).sum() <= 2
        checked += core.any()
    assert checked > 5


@pytest.mark.parametrize(
    ("shape", "corners"), [("triangle", 3), ("rectangle", 4), ("diamond", 4), ("pentagon", 5), ("hexagon", 6)]
)
def test_a_shape_has_its_corners(shape, corners):
    sample = generator(f"objects.shapes={shape}", "objects.scale=0.2", "layout.count=4", "layout.overlap=0")[0]
    whole = (sample.labels == np.argmax(sample.objects["visibility"]) + 1).astype(np.uint8)
    outline = cv2.findContours(whole, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0][0]
    assert len(cv2.approxPolyDP(outline, 4, True)) == corners


def test_scale_and_rotation_describe_the_pixels():
    sample = generator("objects.shapes=line", "objects.spin=1", "camera.perspective=0")[0]
    whole = np.flatnonzero(np.array(sample.objects["visibility"]) == 1)
    assert len(whole) > 5
    turns = []
    for index in whole:
        points = np.argwhere(sample.labels == index + 1)[:, ::-1].astype(np.float32)
        assert max(cv2.minAreaRect(points)[1]) == pytest.approx(512 * sample.objects["scale"][index], abs=3)
        x, y = np.linalg.eigh(np.cov(points.T))[1][:, 1]
        turns.append(np.degrees(np.arctan2(-y, x)) - sample.objects["rotation"][index])
    assert np.abs(np.sin(np.radians(2 * np.array(turns)))).max() < 0.2


def test_inshape_stays_within_the_papers_definition():
    samples = [generator("size=128")[index] for index in range(25)]
    scales = np.concatenate([sample.objects["scale"] for sample in samples])
    assert {shape for sample in samples for shape in sample.objects["shape"]} == set(typing.get_args(Shape))
    assert 0.05 <= scales.min() < 0.06 and 0.18 < scales.max() <= 0.2
    for objects in (sample.objects for sample in samples):
        types = set(
            zip(objects["group"], objects["type_id"], objects["shape"], map(tuple, objects["color"]), strict=True)
        )
        assert len(types) == len(set(objects["group"])) >= 2


def test_amodal_masks_agree_with_visibility_and_the_amodal_box():
    sample = generator("amodal_masks=true", "layout.patterns=pile", "size=200")[0]
    objects = sample.objects
    assert min(objects["visibility"]) < 0.8
    for index, counts in enumerate(objects["amodal_mask"]):
        whole = coco_mask.decode({"size": [200, 200], "counts": counts}) > 0
        x, y, width, height = objects["amodal_bbox"][index]
        assert whole[sample.labels == index + 1].all()
        if min(x, y) >= 0 and max(x + width, y + height) <= 200:
            assert cv2.boundingRect(whole.astype(np.uint8)) == (x, y, width, height)
            assert (sample.labels == index + 1).sum() / whole.sum() == pytest.approx(
                objects["visibility"][index], abs=1e-5
            )


@pytest.mark.parametrize("pattern", typing.get_args(Pattern))
def test_every_layout_places_the_objects_asked_for(pattern):
    sample = generator(f"layout.patterns={pattern}", "layout.count=20", "objects.scale=0.06", "size=256")[1]
    assert (6 if pattern == "stack" else 16) <= len(sample) <= 20  # one column has room for fewer


def test_from_no_object_to_two_thousand():
    assert not generator("layout.count=0")[0].labels.any()
    crowd = generator(
        "layout.count=2000", "objects.scale=0.012", "objects.scale_limits=0.012", "layout.patterns=poisson"
    )
    assert len(crowd[0]) == 2000


def test_glowing_objects_add_up_where_they_overlap():
    options = "look.blend=glow", "look.opacity=0.2", "background.palettes=dark", "objects.kinds=1", "layout.overlap=1"
    sample = generator(*BARE, *options, "layout.patterns=clusters", "objects.shapes=ellipse", "amodal_masks=true")[0]
    depth = sum(coco_mask.decode({"size": [256, 256], "counts": counts}) for counts in sample.objects["amodal_mask"])
    none, one, two = (np.median(sample.image[depth == layers].sum(1)) for layers in range(3))
    assert two - one == pytest.approx(one - none, abs=4) and one - none > 10


@pytest.mark.parametrize(
    "setting", ["look.shadow", "look.relief", "look.texture", "camera.blur", "camera.noise", "camera.vignette"]
)
def test_an_effect_changes_pixels_and_no_label(setting):
    plain, changed = generator(*BARE)[0], generator(*BARE, f"{setting}=0.9")[0]
    assert (plain.labels == changed.labels).all() and (plain.image != changed.image).mean() > 0.01


@given(arrays(np.int32, array_shapes(min_dims=2, max_dims=2, max_side=70), elements=st.integers(0, 2**24 - 1)))
def test_a_mask_png_holds_panoptic_ids(labels):
    png = encode_labels(labels)
    assert (np.asarray(Image.open(io.BytesIO(png))) @ np.array([1, 256, 65536]) == labels).all()
    assert (decode_labels(png) == labels).all()


@given(arrays(np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 2)))
def test_local_run_lengths_equal_pycocotools(labels):
    for label, mine in enumerate(encode_labels_as_rle(labels, 2), 1):
        if (labels == label).any():
            assert mine["counts"] == coco_mask.encode(np.asfortranarray(labels == label))["counts"].decode()
