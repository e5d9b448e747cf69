"""Exports, read by the libraries that users bring."""

import json
import shutil

import cv2
import numpy as np
import pytest
import supervision
import yaml
from files import visible
from hypothesis import given
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from synthgen import Dataset, Generator, load_recipe, write_dataset
from synthgen.common.polygons import edge_polygons, rotated_box, single_polygon


@pytest.fixture(scope="module")
def tangle(tmp_path_factory):
    """Rings, which have holes, under rods, which cut them into pieces."""
    folder = tmp_path_factory.mktemp("tangle")
    heap = "layout.patterns=pile", "layout.count=25", "objects.scale=[0.2,0.35]", "layout.overlap=0.6"
    recipe = load_recipe(overrides=["size=160", "objects.sources=bank", "objects.silhouettes=['ring','rod']", *heap])
    write_dataset(Generator(recipe), folder, 6)
    masks = [sample.labels == label for sample in Dataset(folder) for label in range(1, len(sample) + 1)]
    assert any(cv2.connectedComponents(mask.view(np.uint8))[0] > 2 for mask in masks)
    assert any(cv2.connectedComponents((~mask).view(np.uint8), connectivity=4)[0] > 2 for mask in masks)
    return folder


def read_yolo(**options):
    """The detections of each image, held out or not, in the dataset's order."""
    for split in ("train", "val"):
        read = supervision.DetectionDataset.from_yolo(
            f"y/images/{split}", f"y/labels/{split}", "y/data.yaml", **options
        )
        yield from ((read.annotations[path], read.classes) for path in sorted(read.image_paths))


def test_coco(cli, refused, shards, tmp_path):
    cli("synthgen", "export", shards, "--format", "coco", "--out", "coco")
    truth = COCO(tmp_path / "coco" / "annotations" / "instances_train.json")
    for kind in ("bbox", "segm"):
        judge = COCOeval(truth, truth.loadRes([item | {"score": 1} for item in truth.anns.values()]), kind)
        judge.evaluate(), judge.accumulate(), judge.summarize()
        assert judge.stats[0] == pytest.approx(1)
    assert (tmp_path / "coco" / "train" / truth.imgs[5]["file_name"]).is_file()
    labels = sum(label * truth.annToMask(item) for label, item in enumerate(truth.imgToAnns[5], 1))
    assert (labels == Dataset(shards)[4].labels).all()
    assert "already holds files" in refused("synthgen", "export", shards, "--format", "coco", "--out", "coco")
    assert json.loads(cli("repeats", "eval", "--dataset", "coco", "--root", "coco", "--limit", 1).out)["images"] == 1


def test_coco_polygons_keep_holes_and_pieces(cli, tangle, tmp_path):
    cli("synthgen", "export", tangle, "--format", "coco", "--polygons", "--out", "coco")
    truth = COCO(tmp_path / "coco" / "annotations" / "instances_train.json")
    for image_id, sample in enumerate(Dataset(tangle), 1):
        items = truth.imgToAnns[image_id]
        assert all(isinstance(item["segmentation"], list) for item in items)
        assert (sum(label * truth.annToMask(item) for label, item in enumerate(items, 1)) == sample.labels).all()


def test_yolo_boxes(cli, shards):
    cli("synthgen", "export", shards, "--format", "yolo", "--out", "y")
    for (found, classes), sample in zip(read_yolo(), Dataset(shards), strict=True):
        assert supervision.xyxy_to_xywh(found.xyxy) == pytest.approx(np.array(sample.objects["bbox"]), abs=0.01)
        assert [classes[index] for index in found.class_id] == sample.objects["shape"]


def test_yolo_polygons_keep_holes_and_pieces(cli, tangle):
    cli("synthgen", "export", tangle, "--format", "yolo-seg", "--out", "y")
    for (found, _), sample in zip(read_yolo(force_masks=True), Dataset(tangle), strict=True):
        masks = sample.labels == np.arange(1, len(sample) + 1)[:, None, None]
        assert found.mask[masks].all() and found.mask.sum() < 1.05 * masks.sum()  # the surplus is the bridges


def test_yolo_rotated_boxes_are_tight_and_inside_the_picture(cli, tangle):
    cli("synthgen", "export", tangle, "--format", "yolo-obb", "--out", "y")
    areas = []
    for (found, _), sample in zip(read_yolo(is_obb=True), Dataset(tangle), strict=True):
        assert len(found) == len(sample)
        for label, corners in enumerate(found.data["xyxyxyxy"].astype(np.float32), 1):
            centers = np.argwhere(sample.labels == label)[:, ::-1] + 0.5
            inside = [cv2.pointPolygonTest(corners, center, True) > -1 for center in centers.tolist()]
            assert np.mean(inside) > 0.9 and 0 <= corners.min() <= corners.max() <= 160
            areas.append((cv2.contourArea(corners), np.prod(sample.objects["bbox"][label - 1][2:])))
    rotated, upright = np.array(areas).T
    assert (rotated < 0.6 * upright).any() and rotated.sum() < upright.sum()


def test_a_rotated_box_at_the_edge_keeps_its_angle():
    rod = np.array([[0, 10], [0, 0], [10, 0], [60, 50], [50, 60]])
    corners = rotated_box(rod, 100, 100)
    assert corners.min() >= 0 and min(cv2.minAreaRect(corners.astype(np.float32))[1]) == pytest.approx(200**0.5, 0.01)


@given(arrays(bool, (7, 9)).filter(np.any))
def test_polygons_of_any_mask(mask):
    polygons = [polygon.ravel().tolist() for polygon in edge_polygons(mask)]
    assert (coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, 7, 9))) == mask).all()
    single = single_polygon(mask)
    assert len(single) >= 3 and cv2.fillPoly(np.zeros((7, 9), np.uint8), [single], 1)[mask].all()


def test_filters(cli, refused, tangle, tmp_path):
    command = "synthgen", "export", tangle, "--format", "coco", "--out", "coco"
    outcome = cli(*command, "--min-visibility", 0.7, "--min-size", 35)
    objects = [pair for s in Dataset(tangle) for pair in zip(s.objects["bbox"], s.objects["visibility"], strict=True)]
    kept = [box for box, visibility in objects if visibility >= 0.7 and max(box[2:]) >= 35]
    annotations = json.loads((tmp_path / "coco/annotations/instances_train.json").read_text())["annotations"]
    assert [item["bbox"] for item in annotations] == kept and 0 < len(kept) < len(objects)
    assert f"{len(objects) - len(kept)} objects" in outcome.err
    assert "--min-visibility nan" in refused(*command, "--min-visibility", "nan")


@pytest.mark.parametrize(
    ("splits", "train", "val"),
    [
        ({"train": 21}, 19, 2),
        ({"train": 2}, 1, 1),
        ({"val": 3}, 2, 1),
        ({"train": 3, "test": 1}, 3, 1),
        ({"val": 1, "extra": 2}, 2, 1),
    ],
)
def test_yolo_never_validates_on_its_training_images(cli, tmp_path, splits, train, val):
    for split, samples in splits.items():
        cli("synthgen", "inshape", "--size", 32, "--split", split, "--n", samples, "--out", "d")
    outcome = cli("synthgen", "export", "d", "--format", "yolo", "--out", "y")
    index = yaml.safe_load((tmp_path / "y" / "data.yaml").read_text())
    seen, unseen = (visible(tmp_path / "y" / index[key]).keys() for key in ("train", "val"))
    assert (len(seen), len(unseen)) == (train, val) and not seen & unseen
    assert ("held out" in outcome.err) == (len(splits) == 1)


def test_a_shard_that_fails_its_checksum_is_not_exported(refused, shards, tmp_path):
    shard = shutil.copytree(shards, tmp_path / "d") / "train-000002.tar"
    shard.write_bytes(shard.read_bytes().replace(b"JFIF", b"JFIX", 1))
    assert "train-000002.tar: is altered" in refused("synthgen", "export", "d", "--format", "coco", "--out", "coco")
    assert not (tmp_path / "coco").exists()
