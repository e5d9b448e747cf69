import cv2
import numpy as np
import pytest
from PIL import Image

from synthgen import InputError
from training.labelled.dot_maps import read_dots

PLACES = np.indices((6, 5)).reshape(2, -1).T * 19 + 7  # x, y


def dots(color=(255, 255, 255), radius=0):
    picture = np.zeros((100, 120, 3), np.uint8)
    for place in PLACES.tolist():
        cv2.circle(picture, place, radius, color, -1)
    return picture


def assert_at_the_places(points):
    assert sorted(np.floor(points).tolist()) == sorted(PLACES.tolist())


@pytest.mark.parametrize("picture", [dots(), dots((1, 0, 0)), dots(radius=3), dots()[..., 0].astype(np.uint16)])
def test_each_mark_is_one_object(tmp_path, picture):
    Image.fromarray(picture).save(tmp_path / "dots.png")
    assert_at_the_places(read_dots(tmp_path / "dots.png"))


def test_single_pixels_that_touch_are_two_objects(tmp_path):
    picture = dots()
    picture[7, 8] = 255
    Image.fromarray(picture).save(tmp_path / "dots.png")
    assert len(read_dots(tmp_path / "dots.png")) == len(PLACES) + 1


@pytest.mark.parametrize("name", ["dots.jpg", "dots.png"])
@pytest.mark.parametrize("color", [(255, 255, 255), (255, 0, 0)])
def test_compression_noise_is_not_counted(tmp_path, name, color):
    Image.fromarray(dots(color)).save(tmp_path / name, "JPEG", quality=95)
    assert_at_the_places(read_dots(tmp_path / name))


def test_a_map_too_blurred_to_count_is_refused(tmp_path):
    Image.fromarray(dots((255, 0, 0))).save(tmp_path / "dots.jpg", quality=40)
    with pytest.raises(InputError, match=r"dots\.jpg: .*JPEG"):
        read_dots(tmp_path / "dots.jpg")


def test_a_photo_is_not_a_dot_map(tmp_path, table):
    Image.fromarray(table.image).save(tmp_path / "dots.png")
    with pytest.raises(InputError, match=r"dots\.png"):
        read_dots(tmp_path / "dots.png")
