import json

import cv2
import numpy as np
import pyora
import pytest
from PIL import Image
from psd_tools import PSDImage
from staging import ROW, badge, near, plain, roughened, stage, woven

import training
from synthgen import InputError
from training.evaluation.likeness import psnr

TURNS = [0, 60, 130, 200, 250, 320]
GAINS = [1, 1, 0.7, 1, 1.2, 1]


def fitted(staged, rough=True):
    masks = roughened(staged.labels) if rough else staged.labels
    return training.fit(staged.photo, masks={"badge": masks}, rough=rough)


def as_rgba(floats):
    return (floats * (1, 1, 1, 255)).round().astype(np.uint8)


def on_badge(index, along, across=0):
    """The x, y of a point of a turned badge."""
    cos, sin = np.cos(np.radians(TURNS[index])), np.sin(np.radians(TURNS[index]))
    return round(ROW[index][0] + cos * along + sin * across), round(ROW[index][1] - sin * along + cos * across)


@pytest.fixture(scope="module")
def staged():
    return stage(
        woven(), badges=[badge(turn, np.multiply((200, 50, 40), gain)) for turn, gain in zip(TURNS, GAINS, strict=True)]
    )


@pytest.fixture(scope="module")
def scene(staged):
    return fitted(staged)


@pytest.fixture(scope="module")
def folder(scene, tmp_path_factory):
    scene.save(path := tmp_path_factory.mktemp("fit"))
    return path


def test_a_moved_object_keeps_its_pixels_and_takes_its_shadow_along(scene, staged):
    moved = scene.move(48, 45, [0]).edited_photo()
    own = staged.solid == 1
    assert psnr(np.roll(moved, (-45, -48), (0, 1))[own], staged.photo[own]) > 40
    places = [(108, 105), *ROW[1:]]
    truth = stage(
        staged.ground,
        places,
        [badge(turn, np.multiply((200, 50, 40), gain)) for turn, gain in zip(TURNS, GAINS, strict=True)],
    )
    around = near((staged.labels == 1) | (truth.labels == 1), 22)
    assert psnr(moved[around], truth.photo[around]) > 31 and (moved == staged.photo)[~around].all()


def test_a_turned_objects_shadow_falls_as_before(scene, staged):
    turned = scene.rotate(90, [0]).edited_photo().astype(float)
    own = turned[..., 0] > 2 * turned[..., 1]
    own[:, 110:] = own[110:] = False
    below, above = (np.roll(own, step, (0, 1)) & ~near(own, 1.5) for step in ((6, 4), (-6, -4)))
    light = [turned[side].mean() / staged.ground[side].mean() for side in (below, above)]
    assert light == pytest.approx([0.63, 1], abs=0.08)


def test_what_was_hidden_comes_from_the_other_instances():
    places, badges = [*ROW[:5], (170, 180)], [badge(70)] * 5 + [badge()]
    staged = stage(plain(), places, badges, shadow=0)
    truth = stage(plain(), places[:5], badges[:5], shadow=0)
    scene, hidden = fitted(staged, rough=False), ~near(truth.solid != 5, 1.5) & (staged.labels == 6)
    assert hidden.sum() > 300
    assert psnr(scene.remove([5]).edited_photo()[hidden], truth.photo[hidden]) > 31
    moved = np.roll(scene.move(110, 0, [4]).edited_photo(), -110, 1)
    assert psnr(moved[hidden], truth.photo[hidden]) > 31


def test_recolouring_in_place_leaves_the_ground_and_no_fringe(scene, staged):
    blue, own = scene.recolor((40, 60, 200), [1]).edited_photo().astype(int), staged.labels == 2
    assert (blue == staged.photo)[~near(own, 2)].all()
    assert (blue[..., 0] - blue[..., 2])[near(own, 2)].max() < 40
    assert np.corrcoef(blue[staged.solid == 2, 2], staged.photo[staged.solid == 2, 0])[0, 1] > 0.95


@pytest.mark.parametrize("saved_as", ["copy.png", "copy.jpg", "layer.png"])
def test_paint_on_one_instance_shows_on_all_in_their_pose_and_light(scene, staged, tmp_path, saved_as):
    canvas = np.zeros((*staged.labels.shape, 4), np.uint8) if saved_as == "layer.png" else staged.photo.copy()
    Image.fromarray(cv2.circle(canvas, on_badge(1, -14), 5, (20, 180, 60, 255), -1)).save(
        tmp_path / saved_as, quality=90
    )
    painted = scene.paint(tmp_path / saved_as).edited_photo()
    greens = [int(painted[on_badge(index, -14)[::-1]][1]) for index in range(6)]
    assert np.divide(greens, 180) == pytest.approx(GAINS, abs=0.15)
    changed = np.abs(painted.astype(int) - staged.photo).max(2) > 25
    assert changed.sum() < 6 * 160 and (painted == staged.photo)[~near(staged.labels > 0, 2)].all()


def test_paint_on_the_prototype_shows_on_the_chosen(cli, folder, staged):
    sharp = np.array(Image.open(folder / "prototypes" / "1-sharp.png"))
    Image.fromarray(cv2.circle(sharp, (256, 256), 60, (0, 0, 255, 255), -1)).save("mine.png")
    cli("repeats", "edit", folder, "--paint-prototype", "mine.png", "--instances", "0,3", "--out", "a.png")
    blues = [np.asarray(Image.open("a.png"))[y, x, 2] for x, y in ROW]
    assert np.flatnonzero(np.greater(blues, 150)).tolist() == [0, 3]


def test_a_cut_out_takes_each_ones_place_direction_and_light(scene, staged):
    pill = cv2.ellipse(np.zeros((300, 200, 4), np.uint8), (100, 150), (60, 120), 0, 0, 360, (40, 60, 200, 255), -1)
    replaced = scene.replace_with(pill)
    picture = replaced.edited_photo().astype(int)
    blue = picture[..., 2] > picture[..., 0] + 50
    assert blue.sum() == pytest.approx((staged.labels > 0).sum(), rel=0.3)
    assert not (picture[..., 0] > picture[..., 1] + 50).any()
    for index in range(6):
        assert blue[on_badge(index, 25)[::-1]] and not blue[on_badge(index, 0, 24)[::-1]]
    assert [picture[y, x, 2] / 200 for x, y in ROW] == pytest.approx(GAINS, abs=0.15)
    assert replaced.counts == {"badge": 0, "picture": 6}


def test_edits_last_through_saving(scene, staged, tmp_path):
    dotted = cv2.circle(staged.photo.copy(), ROW[0], 5, (0, 0, 255), -1)
    edited = scene.paint(dotted).duplicate(50, 40, [0]).recolor((0, 150, 0), [1]).remove([2]).move(5, 0, [3])
    edited = edited.replace_with(as_rgba(badge(color=(230, 200, 0))), [4]).set_appearance(1, [5])
    edited.save(tmp_path / "f")
    assert (training.load_scene(tmp_path / "f").edited_photo() == edited.edited_photo()).all()


def test_a_fit_of_the_first_format_can_be_edited(scene, staged, tmp_path):
    scene.move(0, 40, [0]).save(tmp_path)
    stored = json.loads((tmp_path / "scene.json").read_text())
    first = {key: stored[key] for key in ("background", "groups", "instances", "edited")}
    (tmp_path / "scene.json").write_text(json.dumps({"format_version": 1, **first}))
    picture = training.load_scene(tmp_path).move(0, 40, [1]).edited_photo()
    own = staged.solid == 2
    assert psnr(np.roll(picture, -40, 0)[own], staged.photo[own]) > 40
    assert picture[100, 55, 0] > 2 * picture[100, 55, 1] and picture[50, 60, 0] < 1.2 * picture[50, 60, 1]


def test_like_picks_by_looks_and_not_by_group():
    colors = [(200, 50, 40), (40, 60, 200), (180, 55, 45), (45, 70, 190), (215, 50, 40), (220, 200, 30)]
    scene = fitted(stage(plain(), badges=[badge(turn, color) for turn, color in zip(TURNS, colors, strict=True)]))
    assert [sorted(scene.like(*ROW[index])) for index in (0, 1, 5)] == [[0, 2, 4], [1, 3], [5]]


def test_layers_are_read_back_by_other_programs(cli, folder, staged):
    for name in ("a.ora", "a.psd"):
        cli("repeats", "edit", folder, "--out", name)
    raster = [
        (layer.name, layer.offsets, layer.get_image_data(raw=True)) for layer in pyora.Project.load("a.ora").iter_layers
    ]
    photoshop = [(layer.name, layer.offset, layer.topil()) for layer in PSDImage.open("a.psd")]
    for layers in (raster, photoshop):
        assert layers[0][0] == "ground" and sorted(name for name, *_ in layers[1:]) == [
            f"badge #{id}" for id in range(6)
        ]
        picture = layers[0][2].convert("RGBA")
        assert psnr(np.asarray(picture)[..., :3], staged.ground) > 32
        for _, offset, pixels in layers[1:]:
            picture.alpha_composite(pixels, tuple(offset))
        assert psnr(np.asarray(picture)[..., :3], staged.photo) > 32
    with Image.open("a.psd") as document:  # Pillow's reader owes nothing to the writer
        assert len(document.layers) == 7 and psnr(np.asarray(document.convert("RGB")), staged.photo) > 32


def test_objects_holds_the_real_pixels_of_whole_instances_under_their_kind(tmp_path):
    staged = stage(plain(), [*ROW[:5], (186, 166)], shadow=0)
    names = {"../M3/screw": np.isin(staged.labels, [1, 2]) * staged.labels, "nut": (staged.labels > 2) * staged.labels}
    training.fit(staged.photo, masks=names).save(tmp_path / "f")
    files = sorted(path.relative_to(tmp_path / "f/objects").as_posix() for path in tmp_path.glob("f/objects/*/*"))
    assert files == ["_._M3_screw/0.png", "_._M3_screw/1.png", "nut/2.png", "nut/3.png", "nut/5.png"]
    cutout = np.asarray(Image.open(tmp_path / "f/objects/nut/2.png"))
    opaque = cutout[cutout[..., 3] == 255, :3]
    assert len(opaque) > 0.95 * (staged.solid == 3).sum()
    assert np.isin(opaque @ [65536, 256, 1], staged.photo[staged.labels == 3] @ [65536, 256, 1]).all()


def test_unusable_pictures_are_refused(refused, folder, staged):
    Image.fromarray(staged.photo).save("same.png")
    Image.fromarray(staged.photo[:50]).save("small.png")
    edit = "repeats", "edit", folder, "--out", "a.png"
    assert "same.png: has no paint" in refused(*edit, "--paint", "same.png")
    assert "small.png: is 330x50" in refused(*edit, "--paint", "small.png")
    assert "N-sharp.png" in refused(*edit, "--paint-prototype", "same.png")
    assert "same.png: is not a cut-out" in refused(*edit, "--replace", "same.png")
    assert "is an input" in refused(*edit[:3], "--paint", "same.png", "--out", "same.png", "--overwrite")
    assert "give either" in refused(*edit)


@pytest.mark.parametrize(("factor", "dx"), [(0.01, 0), (100, 0), (1, 1e9), (1, -70)])
def test_extreme_poses_are_drawn(scene, staged, factor, dx):
    picture = scene.scale(factor, [0]).move(dx, 0, [0]).recolor((0, 0, 255), [0]).edited_photo().astype(int)
    assert (picture[60, 70, 2] > picture[60, 70, 0] + 60) == (factor == 100)
    with pytest.raises(InputError, match="finite"):
        scene.duplicate(np.nan, 0)
