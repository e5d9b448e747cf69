import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from pictures import coco_folder
from pycocotools import mask as coco_mask

from synthgen.sources.catalog import open_catalog
from synthgen.sources.settings import Cutouts
from training.evaluation.examples import read


def cutouts_and_truth(root):
    cutouts = open_catalog("coco", root, Cutouts(min_area=50)).summary.cutouts
    return cutouts, sum(example.total for example in read("coco", root))


def flagged_mask(centers, compressed=True, thickness=-1):
    """Discs or rings as one annotation of the first image, in the form that CVAT and supervision write."""
    mask = np.zeros((90, 120), np.uint8)
    for center in centers:
        cv2.circle(mask, center, 12, 1, thickness)
    if compressed:
        counts = coco_mask.encode(np.asfortranarray(mask))["counts"].decode()
    else:
        counts = np.diff([0, *np.flatnonzero(np.diff(mask.T.ravel())) + 1, mask.size]).tolist()
    return {"image_id": 0, "category_id": 7, "iscrowd": 1, "segmentation": {"size": [90, 120], "counts": counts}}


@pytest.mark.parametrize("options", [{}, {"compressed": False}, {"thickness": 6}])
def test_a_flagged_mask_of_one_object_is_no_crowd(tmp_path, options):
    def edit(content):
        content["annotations"] = [flagged_mask([(x, 40)], **options) for x in (20, 60, 100)]

    assert cutouts_and_truth(coco_folder(tmp_path, 1, edit)) == (3, 3)


@pytest.mark.parametrize(
    "crowd",
    [flagged_mask([(20, 20), (60, 20), (100, 20)]), flagged_mask([(20, 20)]) | {"id": 900_100_000_139}],
    ids=["in pieces", "with an id of COCO's crowds"],
)
def test_a_real_crowd_is_left_out(tmp_path, crowd):
    root = coco_folder(tmp_path, 1, lambda content: content["annotations"].append(crowd))
    assert cutouts_and_truth(root) == (1, 1)


@pytest.mark.parametrize(
    ("table", "fields"),
    [
        ("licenses", {"name": None, "url": None}),
        ("categories", {"name": None}),
        ("images", {"license": None}),
        ("images", {"width": None, "height": None}),
        ("images", {"width": 0, "height": 0}),
        ("images", {"width": "120", "height": 90.0}),
        ("annotations", {"iscrowd": None, "area": None, "bbox": None}),
    ],
)
def test_null_and_loosely_typed_fields(tmp_path, table, fields):
    def edit(content):
        content[table] = [record | fields for record in content[table]]

    assert cutouts_and_truth(coco_folder(tmp_path, 2, edit)) == (2, 2)


def test_an_absent_image_size_is_read_from_the_picture(tmp_path):
    def edit(content):
        del content["images"][0]["width"], content["images"][0]["height"]

    assert cutouts_and_truth(coco_folder(tmp_path, 1, edit)) == (1, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="limits memory, which a failure would use up")
def test_an_outline_with_an_unusable_coordinate_is_skipped(tmp_path):
    def edit(content):
        for annotation, value in zip(content["annotations"], [None, np.nan, np.inf, 1e12, "NaN"], strict=False):
            annotation["segmentation"][0][3] = value

    root = coco_folder(tmp_path / "coco", 6, edit)
    command = ["sh", "-c", 'ulimit -v 4000000; exec "$@"', "sh", sys.executable, "-m", "synthgen", "coco-repeat"]
    options = ["--coco", root, "--n", "1", "--size", "64", "--workers", "1", "--out", tmp_path / "out"]
    subprocess.run([*command, *options], check=True)
    (source,) = json.loads((tmp_path / "out" / "manifest.json").read_text())["splits"]["train"]["sources"]
    assert source["cutouts"] == 1 and source["skipped"] == {"no usable outline": 5}


def test_spaces_around_a_name_make_no_other_kind(tmp_path):
    root = coco_folder(tmp_path, 1, lambda content: content["categories"][0].update(name=" leaf "))
    assert list(read("coco", root)[0].kinds) == ["leaf"]
