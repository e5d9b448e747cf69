"""`repeats count --out` on drawn objects, with the network left out."""

import base64
import csv
import io
import json
import zipfile
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import roifile
import supervision
import tifffile
from drawn import awkward, counted, squares
from files import visible
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import training
from synthgen.common.label_maps import decode_labels

COMMAND = "repeats", "count", "photos", "--out", "r"
ODD_KIND = "<img src=x onerror=alert(1)>"
RESULTS = {
    "a.tif": counted(squares(), ["live"] * 7 + [ODD_KIND] * 3, by_user=[2]),
    "b.png": counted(awkward(), ["live"] * 6, score=0.6),
    "c.png": counted(np.zeros((60, 100), int)),
}
RESULTS["c.png"].doubt = "it is blank"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    (folder := tmp_path / "photos").mkdir()
    channels = np.stack([squares() * 5001, squares() + 7]).astype(np.uint16)
    tifffile.imwrite(folder / "a.tif", channels, imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    for name in ("b.png", "c.png"):
        Image.fromarray(RESULTS[name].labels.astype(np.uint8)).save(folder / name)
    monkeypatch.setattr(training.Counter, "__call__", lambda self, path: RESULTS[path.name])


def count(cli, *options):
    return cli(*COMMAND, "--channel", 0, *options)


def rows(name):
    return list(csv.DictReader(Path("r", name).read_text().splitlines()))


def test_the_tables_can_be_summed_and_give_each_picture_its_own_unit_and_channels(cli):
    count(cli)
    assert [tuple(row.values()) for row in rows("counts.csv")] == [
        ("a.tif", "live", "7"),
        ("a.tif", ODD_KIND, "3"),
        ("b.png", "live", "6"),
        ("c.png", "", "0"),
    ]
    objects = rows("objects.csv")
    columns = "image", "id", "x", "x0", "area", "unit", "by_user", "mean_0", "sum_0", "mean_1"
    assert [[objects[index][column] for column in columns] for index in (1, 9, 10)] == [
        ["a.tif", "2", "15", "25", "25", "um", "True", "10002", "1000200", "9"],
        ["a.tif", "10", "45", "85", "25", "um", "False", "50010", "5001000", "17"],
        ["b.png", "1", "10", "2", "192", "px", "False", "1", "192", ""],
    ]
    assert list(rows("regions.csv")[0].values()) == ["a.tif", "whole picture", "10", "1500", "0.006666667", "um"]


def test_regions_and_filters_hold_in_every_output(cli):
    options = "--region", "top=0,0,60,30", "--region", "50, 35, 12", "--min-area", 10
    printed = count(cli, *options, "--json", "--export", "labels,imagej", "--export", "GeoJSON").out
    assert [json.loads(line)["total"] for line in printed.splitlines()] == [4, 4, 0]
    assert cli(*COMMAND[:3], "--channel", 0, *options, "--json").out == printed
    objects = [row for row in rows("objects.csv") if row["image"] == "a.tif"]
    assert [(row["id"], row["region"], row["mean_1"]) for row in objects] == [
        ("1", "top", "8"),
        ("2", "top", "9"),
        ("3", "top", "10"),
        ("4", "region 2", "15"),
    ]
    assert sum(int(row["count"]) for row in rows("counts.csv")) == len(COCO("r/coco.json").anns) == 8
    labels = tifffile.imread("r/a.tif.labels.tif")
    assert np.array_equal(labels, np.array([0, 1, 2, 3, 0, 0, 0, 0, 4, 0, 0])[squares()])
    assert np.array_equal(labels, decode_labels(Path("r/a.tif.mask.png").read_bytes()))
    assert len(roifile.roiread("r/a.tif.rois.zip")) == len(json.loads(Path("r/a.tif.geojson").read_text())["features"])


def test_results_and_a_mask_among_the_photos_are_not_counted_and_a_changed_mask_is_noticed(cli, refused, tmp_path):
    (tmp_path / "photos/b.png").unlink()
    Image.fromarray(np.indices((60, 100))[1] < 40).save("photos/x=left.png")
    command = *COMMAND[:4], "photos/r", "--channel", 0, "--region", "photos/x=left.png", "--export", "labels"
    assert (
        cli(*command).out
        == cli(*command).out
        == "photos/a.tif: 4 (live: 4, " + ODD_KIND + ": 0)\n" + ("photos/c.png: 0 (nothing repeats)\n")
    )
    Image.fromarray(np.indices((60, 100))[1] < 60).save("photos/x=left.png")
    assert "was made with --region" in refused(*command)


def test_overwriting_removes_exports_that_are_no_longer_asked_for(cli, tmp_path):
    count(cli)
    plain = visible(tmp_path / "r")
    count(cli, "--export", "labels,imagej,geojson,cvat,label-studio,coco-results", "--overwrite")
    assert len(visible(tmp_path / "r")) == len(plain) + 3 * 3 + 3
    count(cli, "--overwrite")
    assert visible(tmp_path / "r") == plain


def test_the_coco_forms_hold_the_same_masks(cli):
    count(cli, "--export", "cvat,label-studio,coco-results")
    whole, outlined = COCO("r/coco.json"), COCO("r/label-studio.json")
    results = whole.loadRes("r/coco-results.json")
    masks = [found.labels == id for found in RESULTS.values() for id in range(1, len(found.groups) + 1)]
    for content in (whole, outlined, results):
        assert len(content.anns) == len(masks)
        assert all(np.array_equal(content.annToMask(content.anns[id]), mask) for id, mask in enumerate(masks, 1))
        assert [id for id, item in content.anns.items() if item["by_user"]] == [2]
    assert all(len(item["segmentation"]) == 1 and "bbox" not in item for item in outlined.anns.values())
    with zipfile.ZipFile("r/cvat.zip") as archive:
        assert archive.namelist() == ["images/default/", "annotations/instances_default.json"]
        archive.extractall("cvat")
    dataset = supervision.DetectionDataset.from_coco(
        "photos", "cvat/annotations/instances_default.json", force_masks=True
    )
    assert np.array_equal(dataset[1][2].mask, masks[10:])


def test_results_take_the_ids_of_the_users_own_labels(cli, refused):
    count(cli)
    truth = json.loads(Path("r/coco.json").read_text())
    for image in truth["images"]:
        image.update(id=100 - image["id"], file_name="val\\" + image["file_name"])
    for category in truth["categories"]:
        category["id"] = 50 - category["id"]
    for item in truth["annotations"]:
        item.update(image_id=100 - item["image_id"], category_id=50 - item["category_id"])
    Path("truth.json").write_text(json.dumps(truth))
    options = "--export", "coco-results", "--coco-ids", "truth.json", "--overwrite"
    count(cli, *options)
    judge = COCOeval(true := COCO("truth.json"), true.loadRes("r/coco-results.json"), "segm")
    judge.evaluate(), judge.accumulate(), judge.summarize()
    assert judge.stats[0] == pytest.approx(1)

    truth["categories"][1]["name"] = "dead"
    Path("truth.json").write_text(json.dumps(truth))
    assert "truth.json: has no category" in refused(*COMMAND, "--channel", 0, *options)
    Path("truth.json").write_text(json.dumps(truth | {"images": truth["images"][:1]}))
    assert "does not list the picture b.png" in refused(*COMMAND, "--channel", 0, *options)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_puts_doubtful_pictures_first(cli, tmp_path, monkeypatch):
    Path("photos/broken.tif").write_bytes(b"II*\0")
    monkeypatch.setitem(RESULTS, "broken.tif", RESULTS["c.png"])
    cli(*COMMAND, "--channel", 0, "--min-area", 0.5, "--region", "all=0,0,100,60", status=1)
    page = Page(Path("r/report.html").read_text(encoding="utf-8"))
    pictures = [attributes for tag, attributes in page.tags if tag == "img"]
    assert [picture["alt"].split()[-1] for picture in pictures] == ["c.png", "b.png", "a.tif"]
    assert Image.open(io.BytesIO(base64.b64decode(pictures[1]["src"].partition(",")[2]))).size == (60, 40)
    assert not {"script", "link", "a"} & {tag for tag, _ in page.tags}
    assert sum(tag == "svg" for tag, _ in page.tags) == 3  # sizes in different units are kept apart
    text = " ".join(page.text.split())
    for part in ("16 objects in 3 pictures", ODD_KIND, "it is blank", "tables: broken.tif", "median 5.64 µm", "0.5 µm"):
        assert part in text
    assert (
        "synthgen-vision 0." in text and "(SHA-256 " in text and "min area0.5" in text and "all = 0, 0, 100, 60" in text
    )
    assert str(tmp_path) not in text and str(Path(training.__file__).parent) not in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--region", "1,2"], "--region 1,2: is no file"),
        (["--region", "nope.roi"], "--region nope.roi: is no file"),
        (["--region", "5,5,0"], "--region 5,5,0: is empty"),
        (["--region", "5,5,nan"], "--region"),
        (["--export", "labels,excel"], "'excel' is not one of labels"),
        (["--min-area", 9, "--max-area", 3], "--min-area 9: is above --max-area 3"),
        (["--unit", "a\nb"], "--unit"),
        (["--unit", "px", "--pixel-size", 2], "--pixel-size 2: cannot be in pixels"),
        (["--coco-ids", "a.json"], "--coco-ids: is only for"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(refused, options, message):
    assert message in refused(*COMMAND, *options) and not Path("r").exists()


def test_an_export_needs_a_folder(refused):
    assert "give --out" in refused(*COMMAND[:3], "--export", "labels")
