"""What users hand to `count` and `fit`: a picture, and boxes around examples or clicks on them."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from synthgen.common.errors import InputError, Keyword
from synthgen.common.rasters.planes import Plane
from synthgen.common.rasters.profiles import to_srgb
from synthgen.common.rasters.raster import Raster
from synthgen.common.rasters.showing import flatten, show
from synthgen.common.reading import Photo, read_photo

Picture = str | os.PathLike[str] | Image.Image | np.ndarray
Boxes = Sequence[Sequence[float]] | np.ndarray
Exemplars = Boxes | Mapping[str, Boxes] | None
UNNAMED = "object"
_SMALLEST_SIDE = 2


def as_rgb(image: Picture, channel: int | None = None, z: Plane = None) -> np.ndarray:
    """(H, W, 3) uint8 sRGB."""
    photo = as_photo(image, channel, z)
    return to_srgb(photo.pixels, photo.profile)


def as_photo(image: Picture, channel: int | None = None, z: Plane = None) -> Photo:
    """An array is one picture in sRGB, (H, W) or (H, W, channels), so it has no Z planes to choose from."""
    if isinstance(image, Image.Image):
        return read_photo(image, channel, z)
    if isinstance(image, str | os.PathLike):
        return read_photo(Path(image), channel, z)
    pixels = np.asarray(image)
    if z not in (None, 0, "max"):
        raise InputError(Keyword("z"), f" {z}: an array has no Z axis; pass one plane of it, or its maximum")
    if channel is not None:
        if pixels.ndim != 3 or not 0 <= channel < pixels.shape[2]:
            raise InputError(Keyword("channel"), f" {channel}: not in an array of shape {pixels.shape}")
        pixels = pixels[..., channel]
    return Photo(flatten(show(Raster.of_array(pixels, "image"))))


def named_boxes(exemplars: Exemplars, image: np.ndarray) -> dict[str, np.ndarray]:
    """(E, 4) x0, y0, x1, y1 boxes by kind, cut to the image. A click is a box with no extent."""
    if exemplars is None or not len(exemplars):
        return {}
    table = exemplars if isinstance(exemplars, Mapping) else {UNNAMED: exemplars}
    return {name: _checked(name, boxes, *image.shape[:2]) for name, boxes in table.items()}


def _checked(name: str, boxes: Boxes, height: int, width: int) -> np.ndarray:
    try:
        rows = [np.array(row, float) for row in ([boxes] if np.isscalar(boxes[0]) else boxes)]
    except (ValueError, TypeError, LookupError):
        rows = []
    if not rows or any(row.shape not in ((2,), (4,)) or not np.isfinite(row).all() for row in rows):
        raise InputError(
            Keyword("exemplars"),
            f" of {name!r}: expected one or more boxes of four numbers, x0, y0, x1, y1, or clicks of two, x, y",
        )
    return np.array([(_click if len(row) == 2 else _box)(row, height, width) for row in rows])


def _click(point: np.ndarray, height: int, width: int) -> np.ndarray:
    if (point < 0).any() or (point >= [width, height]).any():
        raise InputError(f"click {point[0]:g},{point[1]:g}: lies outside the {width}x{height} image")
    return np.tile(point, 2)


def _box(typed: np.ndarray, height: int, width: int) -> np.ndarray:
    box = np.sort(typed.reshape(2, 2), axis=0).ravel()  # it may be dragged from any corner
    inside = box.clip(0, [width, height, width, height])
    text = "box " + ",".join(f"{value:g}" for value in typed)
    if (box[2:] - box[:2]).min() < _SMALLEST_SIDE:
        raise InputError(f"{text}: is empty; its corners must be {_SMALLEST_SIDE} or more pixels apart in x and y")
    if (inside[2:] - inside[:2]).prod() < 0.5 * (box[2:] - box[:2]).prod():
        raise InputError(f"{text}: lies outside the {width}x{height} image")
    return inside
