import json

import cv2
import numpy as np
import pytest
from files import put, visible
from PIL import Image

from synthgen import Generator
from training.cutting import finding, folder, sheet
from training.cutting.wholes import whole_objects

HEIGHT, WIDTH = 480, 640


def on_a_table(objects, seed=0):
    """A photo of (mask, colour) objects on unevenly lit wood, with shadows. Also the table alone."""
    rng = np.random.default_rng(seed)
    grain = cv2.resize(rng.normal(0, 9, (HEIGHT // 3, 12)), (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    table = ((150, 105, 70) + grain[..., None]) * np.linspace(0.8, 1.15, WIDTH)[:, None]
    photo = table.copy()
    for mask, _ in objects:
        photo *= 1 - 0.5 * cv2.GaussianBlur(np.roll(mask, (9, 7), (0, 1)).astype(float), (0, 0), 4)[..., None]
    for mask, color in objects:
        bevel = 0.7 + 0.3 * (cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5) / 6).clip(0, 1)
        photo[mask] = bevel[mask, None] * color
    photo = cv2.GaussianBlur(photo, (0, 0), 0.6) + rng.normal(0, 2, photo.shape)
    return photo.clip(0, 255).astype(np.uint8), table


def washer(x, y):
    distance = np.hypot(*(np.indices((HEIGHT, WIDTH)).T - (y, x)).T)
    return (distance < 70) & (distance > 32)


def bolt(x, y, length):
    mask = np.zeros((HEIGHT, WIDTH), bool)
    mask[y : y + 26, x : x + length] = mask[y - 14 : y + 40, x : x + 22] = True
    return mask


STEEL, BLUE = (200, 205, 215), (50, 80, 170)
TRUTH = {"washer/a": washer(300, 230), "bolt/b": bolt(90, 120, 190), "bolt/b-2": bolt(380, 330, 130)}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    root, passed_over = tmp_path_factory.mktemp("cut"), []
    put(root / "photos", {"washer/broken.jpg": b"no picture", "bolt/raw.dng": b""})
    photos = {
        "washer/a.jpg": [(TRUTH["washer/a"], STEEL)],
        "bolt/b.jpg": [(TRUTH["bolt/b"], BLUE), (TRUTH["bolt/b-2"], BLUE)],
        "bolt/empty.jpg": [],
    }
    for name, objects in photos.items():
        Image.fromarray(on_a_table(objects)[0]).save(root / "photos" / name, quality=95)
    index = folder.cut(root / "photos", root / "mine", on_passed_over=lambda error: passed_over.append(str(error)))
    return root / "mine", index, passed_over


@pytest.mark.parametrize("name", TRUTH)
def test_a_cut_out_has_the_objects_own_pixels_open_holes_and_no_shadow(result, name):
    out, index, _ = result
    boxes = {cutout.file: cutout.box for photo in index.photos for cutout in photo.cutouts}
    left, top, right, bottom = boxes[f"objects/{name}.png"]
    rgba = np.zeros((HEIGHT, WIDTH, 4), np.uint8)
    rgba[top:bottom, left:right] = np.asarray(Image.open(out / f"objects/{name}.png"))
    mask, truth = rgba[..., 3] >= 128, TRUTH[name]
    assert (mask & truth).sum() / (mask | truth).sum() > 0.95 and len(boxes) == 3
    photo = np.asarray(Image.open(out.parent / "photos" / f"{name.removesuffix('-2')}.jpg"))
    opaque, edge = rgba[..., 3] == 255, (rgba[..., 3] > 0) & (rgba[..., 3] < 200)
    assert (rgba[opaque, :3] == photo[opaque]).all() and edge.sum() > 50
    red, _, blue = rgba[edge, :3].mean(0)
    assert blue > red  # on the table it is the other way round


def test_the_background_is_the_table_without_the_object_or_its_shadow(result):
    emptied = np.asarray(Image.open(result[0] / "backgrounds/washer/a.jpg"))
    error = cv2.blur(emptied - on_a_table([])[1], (15, 15))
    shadow = np.roll(TRUTH["washer/a"], (9, 7), (0, 1)) & ~TRUTH["washer/a"]
    # The wood's own streaks, which no one could guess, reach 25 levels. The shadow was 50 deep.
    assert np.abs(error).max() < 35 and abs(error[shadow].mean()) < 8


def test_photos_that_give_nothing_are_named_and_the_rest_go_on(result):
    out, _, passed_over = result
    assert len(passed_over) == 3
    assert all(name in line for name, line in zip(("raw.dng", "empty.jpg", "broken.jpg"), passed_over, strict=True))
    assert Generator("detection", objects=out).shapes == ["bolt", "washer"]
    assert [photo["name"] for photo in json.loads((out / "cut.json").read_text())["photos"]] == [
        "bolt/b.jpg",
        "washer/a.jpg",
    ]


def test_a_patch_of_table_beside_an_object_is_no_object(monkeypatch):
    def with_a_patch(view, masks):
        patch = np.zeros_like(masks[0])
        patch[4:24, 50:70] = True
        return [*whole_objects(view, masks), patch]

    monkeypatch.setattr(finding, "whole_objects", with_a_patch)
    assert len(finding.find_objects(on_a_table([(TRUTH["washer/a"], STEEL)])[0])) == 1


def test_doubtful_cut_outs_come_first_on_the_sheet():
    red, green = (np.full((50, 50, 4), (*color, 255), np.uint8) for color in ((255, 0, 0), (0, 255, 0)))
    (page,) = sheet.pages([sheet.Entry("a", "", green), sheet.Entry("b", "odd", red)])
    assert page[110, 128].tolist() == [255, 0, 0] and page[110, 388].tolist() == [0, 255, 0]


def test_the_command_keeps_twin_names_apart_and_users_files_whole(cli, refused, tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("a.jpg", "a.png"):
        Image.fromarray(on_a_table([(TRUTH["washer/a"], STEEL)])[0]).save(tmp_path / "photos" / name)
    command = "repeats", "cut", "photos", "--out", "photos/mine"
    assert "2 (photos: 2)" in cli(*command).out
    assert "already holds files" in refused(*command)
    (tmp_path / "photos" / "a.png").unlink()
    put(tmp_path / "photos/mine", {"objects/photos/own.png": b"mine"})
    cli(*command, "--overwrite")
    names = ["backgrounds/photos/a.jpg", "cut.json", "objects/photos/a.png", "objects/photos/own.png", "sheet.png"]
    assert sorted(visible(tmp_path / "photos/mine")) == names
    assert "no such folder" in refused("repeats", "cut", "typo", "--out", "x")
