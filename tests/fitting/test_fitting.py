import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import training
from synthgen import Dataset, InputError
from training.config import CropsConfig, load_config
from training.evaluation.likeness import psnr
from training.evaluation.metrics import mask_iou
from training.fitting.paper.crops import _select
from training.networks import decoder
from training.scene.elements import Elements
from training.scene.renderer import Raster

GROUND = 226, 220, 205


@pytest.fixture(scope="module")
def scene(table):
    return training.fit(table.image, {"disc": table.discs[:1], "square": table.squares[:1]})


@pytest.fixture(scope="module")
def folder(scene, tmp_path_factory):
    scene.save(path := tmp_path_factory.mktemp("fit"))
    return path


def near(mask, pixels):
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2)) > 0


def test_a_fit_explains_the_picture_with_one_element_an_object(scene, table):
    assert scene.counts == {"disc": 12, "square": 8} and psnr(scene.render(), table.image) > 30
    overlaps = mask_iou(table.labels, scene.labels, 20, 20)
    assert overlaps.max(1).min() > 0.88
    middles = np.reshape(table.discs + table.squares, (-1, 2, 2)).mean(1)
    assert np.abs(scene.centers[overlaps.argmax(1)] - middles).max() < 2


def test_a_fit_adds_an_object_that_the_count_lacks(table, monkeypatch):
    monkeypatch.setattr("training.fitting.fast._STEPS", (10, 10, 10))
    image = table.image.copy()
    x0, y0, x1, y1 = table.discs[0]
    image[y0 - 3 : y1 + 3, x0 - 3 : x1 + 3] = GROUND
    found = training.count(image, table.discs[1:2])
    monkeypatch.setattr("training.fitting.methods.count", lambda *_, **__: found)
    scene = training.fit(table.image)
    assert (found.total, len(scene)) == (11, 12) and scene.labels[(y0 + y1) // 2, (x0 + x1) // 2]


def test_a_message_names_a_keyword_to_python_and_a_flag_to_a_command(refused, table, tmp_path):
    with pytest.raises(InputError, match=r"^method crops: models one kind") as error:
        training.fit(table.image, {"disc": table.discs[:1], "square": table.squares[:1]}, "crops")
    assert "--" not in str(error.value)
    Image.fromarray(table.image).save(tmp_path / "a.png")
    boxes = "--box", "a=0,0,9,9", "--box", "b=0,0,9,9"
    assert "--method crops: " in refused("repeats", "fit", "a.png", "--method", "crops", *boxes, "--out", "f")


def test_rendering_copies_nothing_from_the_photo(scene):
    assert (replace(scene, photo=0 * scene.photo, photo_masks=0 * scene.photo_masks).render() == scene.render()).all()


def test_a_fit_folder_reloads_to_the_same_picture(scene, folder):
    loaded = training.load_scene(folder)
    assert (loaded.render() == scene.render()).all() and (loaded.labels == scene.labels).all()
    assert (loaded.render() == np.asarray(Image.open(folder / "reconstruction.png"))).all()
    prototype = np.asarray(Image.open(folder / "prototypes" / "1.png")).astype(int)
    assert np.abs(prototype[32, 32] - (200, 40, 40, 255)).max() < 12 and prototype[2, 2, 3] == 0
    assert len((folder / "instances.csv").read_text().splitlines()) == 21


def test_removing_a_group_leaves_ground_and_touches_nothing_else(scene, table):
    edited, discs = scene.remove("disc").edited_photo(), (table.labels > 0) & (table.labels <= 12)
    assert np.abs(edited[near(discs, 2)].astype(int) - GROUND).max() < 14
    assert (edited == table.image)[~near(discs, 7)].all()


def test_edits_move_turn_scale_and_recolour_one_instance(scene, table):
    index = scene.groups.index("square")
    which, mask = [int(scene.ids[index])], scene.labels == index + 1
    x, y, width, _ = cv2.boundingRect(mask.astype(np.uint8))

    def outline(edited):
        return cv2.boundingRect((edited.labels == index + 1).astype(np.uint8))

    assert outline(scene.move(3, -2, which))[:2] == (x + 3, y - 2)
    assert outline(scene.scale(0.5, which))[2] == pytest.approx(width / 2, abs=1.5)
    assert outline(scene.rotate(45, which))[2] == pytest.approx(width * 2**0.5, abs=4)
    green = scene.recolor((30, 160, 60), which).edited_photo()
    assert np.median(green[mask], axis=0) == pytest.approx((30, 160, 60), abs=15)
    assert (green == table.image)[~near(mask, 7)].all()
    swapped = scene.swap("disc", which)
    assert swapped.counts == {"disc": 13, "square": 7} and np.median(swapped.edited_photo()[mask], axis=0)[0] > 180
    turned = scene.rotate(90, which).elements.inverse[index]  # counter-clockwise: what lay to the right is now above
    torch.testing.assert_close(turned @ torch.tensor([0.0, -1]), scene.elements.inverse[index] @ torch.tensor([1.0, 0]))
    assert scene.set_appearance(1, which).elements.appearance[index] == 1 and not scene.edited


def test_the_edit_command(cli, refused, folder, table, tmp_path):
    x, y = np.reshape(table.discs[0], (2, 2)).mean(0)
    edit = "repeats", "edit", folder, "--out", "a.png"
    cli(*edit, "--like", f"{x},{y}", "--duplicate", "20,20", "--scale", 0.4, "--recolor", "lime", "--save", "more")
    assert training.load_scene(tmp_path / "more").counts == {"disc": 24, "square": 8}
    red, green, _ = np.asarray(Image.open(tmp_path / "a.png"))[int(y) + 20, int(x) + 20]
    assert green > 200 and red < 40
    assert "already exists" in refused(*edit, "--remove")
    assert "which has 'disc', 'square'" in refused(*edit, "--overwrite", "--remove", "--group", "disk")
    assert "instance 99" in refused(*edit, "--overwrite", "--remove", "--instances", "1,99")
    assert "is an input" in refused(*edit[:3], "--out", folder / "photo.png", "--overwrite", "--remove")


def test_a_fit_becomes_a_labelled_dataset(cli, folder, tmp_path):
    cli("synthgen", "coco-repeat", "--objects", folder, "--n", 8, "--size", 128, "--out", "d")
    for sample in Dataset(tmp_path / "d"):
        red, _, blue = np.median(sample.image[sample.labels > 0], axis=0)
        assert set(sample.objects["shape"]) == {"disc" if red > blue else "square"}


@pytest.mark.parametrize("method", ["fast", "crops"])
def test_nothing_repeated_gets_a_plain_answer(cli, tmp_path, method):
    Image.new("RGB", (60, 40), GROUND).save(tmp_path / "a.png")
    assert "nothing repeats" in cli("repeats", "fit", "a.png", "--method", method, "--out", "f").out
    assert (training.load_scene(tmp_path / "f").render() == GROUND).all()


def test_a_newer_format_is_refused(refused, scene, tmp_path):
    scene.save(tmp_path / "f")
    (tmp_path / "f" / "scene.json").write_text(json.dumps({"format_version": 99}))
    assert "upgrade" in refused("repeats", "edit", "f", "--remove", "--out", "a.png")


@pytest.mark.parametrize("locations", [True, False])
def test_the_papers_procedure_finds_the_objects(table, locations):
    image = np.where(near(table.labels > 12, 2)[..., None], np.uint8(GROUND), table.image)
    short = CropsConfig(steps=(5, 25, 25), bank=24, refine_steps=60, warmup=5, location_loss=locations)
    scene = training.fit(image, table.discs[:3], "crops", crops=short)
    assert abs(len(scene) - 12) <= 2 and psnr(scene.render(), image) > 21


def test_the_defaults_keep_small_objects_that_the_papers_threshold_drops():
    candidates = Elements.at(torch.tensor([[20.0, 20], [40, 20], [60, 20]]), torch.eye(2).repeat(3, 1, 1) / 2)
    background, knots = torch.full((1, 3, 300, 300), 0.8), torch.ones(2, 4, 8, 8)
    target = Raster(candidates[:2], 300, 300).render([knots], candidates[:2], background)
    for config, kept in ((CropsConfig(), [True, True, False]), (load_config("paper").crops, [False] * 3)):
        assert _select(knots, candidates, np.zeros(3, bool), target, background, config).tolist() == kept


def test_the_appearance_axis_is_centred_on_the_common_prototype():
    torch.manual_seed(0)
    generator, code = decoder.PrototypeNetwork(), torch.randn(1, decoder.WIDTH)
    common, (low, middle, high) = generator(code, 1)[0, 0], generator(code, 3)[0]
    torch.testing.assert_close(middle, common)
    assert min((low - common).abs().max(), (high - common).abs().max()) > 1e-3


def test_the_papers_setting_needs_no_counter(table, monkeypatch):
    monkeypatch.delattr("training.fitting.methods.count")
    short = CropsConfig(steps=(1, 1, 1), bank=4, refine_steps=1, object_share=(0.1, 0.1), location_loss=False)
    assert training.fit(table.image, {"disc": table.discs[:3]}, "crops", crops=short).counts["disc"] > 0
