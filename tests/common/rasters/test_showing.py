import cv2
import numpy as np
import pytest

from training.common.inputs import as_rgb


@pytest.fixture(scope="module")
def objects(table):
    return table.labels > 0


@pytest.fixture(scope="module")
def dim(objects):
    """Counts of a camera: objects 300 above their ground, with noise."""
    noise = np.random.default_rng(0).normal(0, 4, objects.shape)
    return (100 + 300 * cv2.GaussianBlur(objects.astype(float), (0, 0), 1) + noise).astype(np.uint16)


def contrast(shown, objects):
    return abs(np.median(shown[objects]) - np.median(shown[~objects]))


@pytest.mark.parametrize(
    ("pedestal", "dtype"), [(3000, "uint16"), (33_000, "uint16"), (-20_000, "int16"), (2**30, "uint32"), (1e4, "f4")]
)
def test_tones_do_not_depend_on_the_pedestal(dim, objects, pedestal, dtype):
    shown = as_rgb((dim.astype(float) + pedestal).astype(dtype))
    assert np.array_equal(shown, as_rgb(dim)) and contrast(shown, objects) > 200


@pytest.mark.parametrize("value", [0, 4095, 65535])
@pytest.mark.parametrize("rows", [3, 12])
def test_tones_do_not_depend_on_a_scale_bar(dim, value, rows):
    clean = np.pad(dim + 2000, ((0, 30), (0, 0)), "reflect")
    marked = clean.copy()
    marked[-5 - rows : -5, 200:280] = value
    assert np.abs(as_rgb(marked).astype(int) - as_rgb(clean))[:240].max() <= 4


def test_hot_and_dead_pixels_do_not_set_the_tones(dim, objects):
    spoilt = dim + 5000
    spoilt[::50, ::70], spoilt[25::50, ::70] = 60_000, 0
    assert contrast(as_rgb(spoilt), objects) > 200


def test_saturated_objects_are_not_taken_for_a_scale_bar(dim, objects):
    shown = as_rgb(np.where(objects, 4095, dim))
    assert shown[objects].min() == 255 and shown[~objects].max() < 30


def test_noise_alone_is_not_stretched_into_a_pattern():
    noise = np.random.default_rng(0).normal(33_000, 5, (100, 100)).astype(np.uint16)
    assert as_rgb(noise).std() < 14


@pytest.mark.parametrize("greys", [(255,), (235,), (0,), (128,), (0, 255)])
def test_objects_on_transparency_stay_visible(table, objects, greys):
    rgba = np.zeros((*objects.shape, 4), np.uint8)
    rgba[..., :3], rgba[..., 3] = np.take(greys, table.labels % len(greys))[..., None], 255 * objects
    shown = as_rgb(rgba).astype(int)
    assert np.ptp(shown[~objects]) == 0 and np.abs(shown[objects] - shown[0, 0]).min() > 100


def test_coloured_objects_on_transparency_are_shown_on_white(table, objects):
    rgba = np.dstack([np.full_like(table.image, (200, 40, 40)), np.uint8(255) * objects])
    assert (as_rgb(rgba)[~objects] == 255).all()
