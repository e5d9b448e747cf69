import cv2
import numpy as np
import pytest
from staging import grass, near, plain, roughened, stage, woven

from training.evaluation.likeness import psnr
from training.retouching.coloring import recolor
from training.retouching.parts import Parts, erase
from training.retouching.sprites import Sprite, shift
from training.retouching.windows import Window

ALL = range(1, 7)


@pytest.mark.parametrize("ground", [plain, woven, grass])
def test_a_rough_mask_gives_the_object_without_ground_or_shadow(ground):
    staged = stage(ground())
    sprite = Parts(staged.photo, roughened(staged.labels)).sprite(2).at(Window.of(staged.photo))
    found, true = sprite.alpha > 0.5, staged.labels == 2
    assert (found & true).sum() / (found | true).sum() > 0.97
    red, green, _ = sprite.colors[(sprite.alpha > 0.2) & (sprite.alpha < 0.8)].mean(0)
    assert red > 2.5 * green  # the soft edge has the object's colour, and not the ground's


@pytest.mark.parametrize("ground", [plain, woven])
def test_the_light_is_found(ground):
    staged = stage(ground())
    parts = Parts(staged.photo, roughened(staged.labels))
    main, size = max(parts.light, key=lambda lobe: lobe.strength), parts.sprite(1).size
    assert (main.dx * size, main.dy * size) == pytest.approx((6, 8), abs=1.5)
    assert sum(lobe.strength for lobe in parts.light) == pytest.approx(0.4, abs=0.1)


@pytest.mark.parametrize("ground", [plain, woven, grass])
def test_no_shadow_is_invented(ground):
    staged = stage(ground(), shadow=0)
    assert Parts(staged.photo, staged.labels).light == ()


@pytest.mark.parametrize(("ground", "least"), [(plain, 38), (woven, 28)])
def test_a_removal_continues_the_ground_and_takes_the_shadow(ground, least):
    staged = stage(ground())
    emptied = erase(staged.photo, roughened(staged.labels), [1, 5])
    gone = np.isin(staged.labels, [1, 5])
    assert psnr(emptied[near(gone, 14)], staged.ground[near(gone, 14)]) > least
    assert (emptied == staged.photo)[~near(gone, 22)].all()


def test_a_hole_in_grass_gets_grass():
    staged = stage(grass())
    emptied, hole = erase(staged.photo, roughened(staged.labels), ALL), staged.labels > 0
    filled, true = (cv2.Laplacian(picture[..., 1], cv2.CV_32F)[hole].std() for picture in (emptied, staged.ground))
    assert 0.8 < filled / true < 1.2
    assert emptied[hole].mean(0) == pytest.approx(staged.ground[hole].mean(0), abs=8)


def test_one_shadow_unlike_the_others_goes_too():
    staged = stage(plain(), shadow=0)
    blot = np.roll(staged.labels == 2, -9, 1) & (staged.labels == 0)
    photo = np.where(blot[..., None], staged.photo * 0.7, staged.photo).astype(np.uint8)
    assert psnr(erase(photo, staged.labels, [2])[blot], staged.ground[blot]) > 35


@pytest.mark.parametrize("shape", [(1, 1), (3, 40), (20, 20)])
@pytest.mark.parametrize("share", [0.01, 0.5, 1])
def test_any_label_map_can_be_erased(shape, share):
    rng = np.random.default_rng(0)
    photo = rng.integers(0, 256, (*shape, 3), np.uint8)
    labels = (rng.integers(1, 4, shape) * (rng.random(shape) < share)).astype(np.int32)
    assert erase(photo, labels, [1, 2]).shape == photo.shape
    assert (erase(photo, labels, []) == photo).all()


def test_recolouring_keeps_shading_and_highlights():
    colors = np.linspace(0.5, 1.1, 40, dtype=np.float32)[:, None, None] * np.full(
        (40, 40, 3), (200, 30, 30), np.float32
    )
    colors[18:22, 18:22] = 250
    blue = recolor(Sprite(Window(0, 0, 40, 40), colors, np.ones((40, 40), np.float32)), (30, 60, 160)).colors
    assert np.median(blue, (0, 1)) == pytest.approx((30, 60, 160), abs=6)
    assert blue[20, 20].min() > 235 and blue[-1, 0, 2] > 1.6 * blue[0, 0, 2]


def test_warping_a_sprite_by_whole_pixels_changes_nothing():
    sprite = Sprite.of_rgba(np.random.default_rng(0).integers(1, 256, (9, 7, 4), np.uint8))
    assert (sprite.warped(shift(3.0004, -5), sprite.window.shifted(3, -5)).rgba() == sprite.rgba()).all()
