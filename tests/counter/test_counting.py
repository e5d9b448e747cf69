import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from pictures import lattice
from PIL import Image
from pycocotools.coco import COCO
from scipy.spatial import KDTree
from skimage import data

import training
from synthgen import InputError
from training.detecting import finder
from training.evaluation.metrics import mask_iou


@pytest.fixture
def photo(table, tmp_path):
    Image.fromarray(table.image).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def box(name, corners):
    return "--box", f"{name}={','.join(map(str, corners))}"


def test_kinds_boxes_and_masks_with_no_exemplar(table):
    found = training.count(table.image)
    assert list(found.counts.values()) == [12, 8] and found.total == len(found.scores) == 20
    overlaps = mask_iou(table.labels, found.labels, 20, 20)
    assert overlaps.max(1).min() > 0.8
    assert np.abs(found.boxes[overlaps.argmax(1)] - (table.discs + table.squares)).max() < 4
    assert [found.groups[index] for index in overlaps.argmax(1)] == ["group 1"] * 12 + ["group 2"] * 8


@pytest.mark.parametrize("match", ["template", "seeds"])
def test_exemplars_name_the_kinds(table, match):
    both = {"tile": table.squares[:1], "berry": table.discs[:2]}
    assert list(training.count(table.image, both, match=match).counts.items()) == [("berry", 12), ("tile", 8)]


def test_other_kinds_are_not_counted(table):
    assert training.count(Image.fromarray(table.image), table.squares[:1]).counts == {"object": 8}


@pytest.mark.parametrize("other", ["coins", "grass", "coffee", "moon"])
def test_a_kind_that_is_absent_is_not_found(table, other):
    counter = training.Counter(table.squares[:3], exemplar_image=table.image)
    assert counter(getattr(data, other)()[:300, :300]).total == 0


def test_a_real_photo():
    assert training.count(data.coins()).total == 24


def test_what_does_not_repeat_is_dropped(table):
    image = cv2.copyMakeBorder(table.image, 0, 0, 0, 60, cv2.BORDER_CONSTANT, value=(226, 220, 205))
    cv2.fillPoly(image, [np.array([[310, 140], [350, 140], [330, 100]])], (20, 160, 40))
    assert training.count(image).total == 20
    assert training.count(image, [[310, 100, 350, 140]]).total == 1


@pytest.mark.parametrize("name", ["black", "white", "noise", "cloth", "one pixel"])
def test_a_plain_picture_gives_nothing(name):
    noise = np.random.default_rng(0).normal(size=(120, 160))
    pictures = {"black": 0 * noise, "white": 0 * noise + 255, "noise": 128 + 20 * noise, "one pixel": np.ones((1, 1))}
    pictures["cloth"] = 150 + 40 * cv2.blur(noise, (9, 1))
    found = training.count(pictures[name].clip(0, 255).astype(np.uint8))
    assert (found.total, found.counts, found.boxes.shape, found.labels.any()) == (0, {}, (0, 4), False)


def test_blocks_lose_and_double_nothing_at_their_seams(monkeypatch):
    monkeypatch.setattr(finder, "_BLOCK", 300)
    image, centers = lattice(13, 9)
    found = training.count(image)
    distances, nearest = KDTree(centers).query(found.detections.centers)
    assert sorted(nearest) == list(range(117)) and distances.max() < 3


def test_a_click_serves_as_a_box_does(cli, table, photo):
    x, y = np.add(table.squares[0][:2], 8)
    assert training.count(
        table.image, {"tile": [[x, y]], "berry": [table.discs[0], np.add(table.discs[1][:2], 17)]}
    ).counts == {"berry": 12, "tile": 8}
    assert cli("repeats", "count", "a.png", "--box", f"tile={x},{y}").out == "a.png: 8 (tile: 8)\n"


def test_a_click_on_nothing_is_named():
    with pytest.raises(InputError, match="click 50,40: no object is seen there"):
        training.count(np.full((100, 100), 200, np.uint8), [[50, 40]])


def test_long_things_are_thickened_only_if_all_lie_one_way():
    level, upright = [0, 0, 240, 20], [0, 0, 20, 240]
    stretches = [
        finder.stretch_for([np.array(boxes)]) for boxes in ([level] * 2, [upright] * 2, [level, upright], [level])
    ]
    assert stretches == pytest.approx([4, 0.25, 1, 1])


def test_sizes_ten_times_apart_are_counted_together():
    image = np.full((400, 400), 20, np.uint8)
    places = [(90, 100, 60), (300, 110, 60), *((30 + 38 * (n % 10), 250 + 45 * (n // 10), 6) for n in range(30))]
    for x, y, radius in places:
        cv2.circle(image, (x, y), radius, 210, -1, cv2.LINE_AA)
    assert training.count(image).total == 32


def test_weights_of_the_first_release_still_count(table):
    weights = Path(__file__).parents[1] / "released" / "detector-0.1.0.safetensors"
    assert list(training.count(table.image, weights=weights).counts.values()) == [12, 8]
    assert training.count(data.coins(), weights=weights).total == 24


@pytest.mark.parametrize(
    ("corners", "message"),
    [
        ([5, 5, 5, 30], "is empty"),
        ([400, 0, 440, 40], "outside the 300x240"),
        ([1, 2, 3], "four numbers"),
        ([5, 240], "click 5,240: lies outside"),
    ],
)
def test_a_bad_box_is_named(table, corners, message):
    with pytest.raises(InputError, match=message):
        training.count(table.image, [corners])


def test_the_result_files(cli, table, photo, tmp_path):
    printed = cli(
        "repeats", "count", "a.png", *box("=berry", table.discs[0]), "--out", "r", "--json", "--pixel-size", 0.5
    )
    assert json.loads(printed.out) == {"image": "a.png", "total": 12, "counts": {"=berry": 12}}
    rows = list(csv.DictReader((tmp_path / "r" / "objects.csv").read_text().splitlines()))
    assert {(row["image"], row["group"], row["touches_edge"]) for row in rows} == {("a.png", "'=berry", "False")}
    assert [float(row["diameter"]) for row in rows] == pytest.approx([17] * 12, abs=1)
    labels = np.asarray(Image.open(tmp_path / "r" / "a.png.mask.png"))[..., 0]
    coco = COCO(tmp_path / "r" / "coco.json")
    for number, row in enumerate(rows, 1):
        assert (coco.annToMask(coco.anns[number]) == (labels == number)).all()
        assert labels[int(2 * float(row["y"])), int(2 * float(row["x"]))] == number
    assert Image.open(tmp_path / "r" / "a.png.overlay.jpg").size == (300, 240)


def test_a_folder_with_an_unreadable_file_and_twin_names(cli, refused, table, photo, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("a.jpg", "a.png"):
        Image.fromarray(table.image[::-1]).save(tmp_path / "in" / name)
    (tmp_path / "in" / "a.bmp").write_text("not a picture")
    command = "repeats", "count", "in", *box("tile", table.squares[0]), "--exemplar-image", photo, "--out", "in/r"
    outcome = cli(*command, status=1)
    assert outcome.err.count("\n") == 1 and "a.bmp" in outcome.err
    assert (tmp_path / "in/r/counts.csv").read_text().split() == [
        "image,group,count",
        "a.jpg,tile,8",
        "a.png,tile,8",
    ]
    assert cli(*command, "--overwrite", status=1).out == outcome.out  # its own results are not counted


def test_a_rotated_phone_photo_is_counted_as_displayed(table, tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(table.image).transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif)
    assert mask_iou(table.labels, training.count(tmp_path / "a.jpg").labels, 20, 20).max(1).min() > 0.8


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["b.png"], "b.png: no such file"),
        (["a.png", "--box", "1,2,3"], "--box 1,2,3"),
        (["a.png", "--granularity", "nan"], "--granularity"),
        (["a.png", "--sensitivity", "1.5"], "--sensitivity"),
        (["a.png", "--size", "0"], "--size"),
        (["a.png", "--weights", "a.png"], "a.png: not a safetensors file"),
        (["a.png", "--exemplar-image", "a.png"], "--exemplar-image"),
        (["a.png", "--out", "a.png"], "a.png"),
    ],
)
def test_bad_input_gets_one_line(refused, photo, arguments, message):
    assert message in refused("repeats", "count", *arguments)
