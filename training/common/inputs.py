"""What users hand to `count` and `fit`: a picture, and boxes around examples."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from synthgen.common.errors import InputError
from synthgen.common.reading import flatten, read_rgb, to_uint8

Picture = str | os.PathLike[str] | Image.Image | np.ndarray
Boxes = Sequence[Sequence[float]] | np.ndarray
Exemplars = Boxes | Mapping[str, Boxes] | None
Plane = Literal["max"] | int | None  # of a Z stack
UNNAMED = "object"
_SMALLEST_SIDE = 2


def as_rgb(image: Picture, channel: int | None = None, z: Plane = None) -> np.ndarray:
    if isinstance(image, Image.Image):
        return read_rgb(image, channel, z)
    if isinstance(image, str | os.PathLike):
        return read_rgb(Path(image), channel, z)
    pixels = np.asarray(image)
    if channel is not None:
        if pixels.ndim != 3 or not 0 <= channel < pixels.shape[2]:
            raise InputError(f"channel {channel}: not in an array of shape {pixels.shape}")
        pixels = pixels[..., channel]
    return flatten(to_uint8(pixels, "image"))


def named_boxes(exemplars: Exemplars, image: np.ndarray) -> dict[str, np.ndarray]:
    """(E, 4) boxes by kind, cut to the image. No exemplars give an empty table."""
    if exemplars is None or not len(exemplars):
        return {}
    table = exemplars if isinstance(exemplars, Mapping) else {UNNAMED: exemplars}
    return {name: _checked(name, boxes, *image.shape[:2]) for name, boxes in table.items()}


def _checked(name: str, boxes: Boxes, height: int, width: int) -> np.ndarray:
    try:
        given = np.atleast_2d(np.array(boxes, float))
    except (ValueError, TypeError):
        given = np.zeros((0, 0))
    if given.shape[1:] != (4,) or not len(given) or not np.isfinite(given).all():
        raise InputError(f"exemplars of {name!r}: expected one or more boxes of four numbers, x0, y0, x1, y1")
    inside = given.clip(0, [width, height] * 2)
    for box, cut in zip(given, inside, strict=True):
        text = "box " + ",".join(f"{value:g}" for value in box)
        if (box[2:] - box[:2]).min() < _SMALLEST_SIDE:
            raise InputError(f"{text}: is empty; X1 and Y1 must exceed X0 and Y0 by at least {_SMALLEST_SIDE} pixels")
        if (cut[2:] - cut[:2]).prod() < 0.5 * (box[2:] - box[:2]).prod():
            raise InputError(f"{text}: lies outside the {width}x{height} image")
    return inside


def parse_boxes(options: Sequence[str]) -> dict[str, list[list[float]]]:
    """From `[NAME=]X0,Y0,X1,Y1` texts."""
    table: dict[str, list[list[float]]] = {}
    for option in options:
        name, _, numbers = option.rpartition("=")
        try:
            x0, y0, x1, y1 = map(float, numbers.strip(" []()").split(","))
        except ValueError:
            raise InputError(f"--box {option}: expected [NAME=]X0,Y0,X1,Y1") from None
        table.setdefault(name.strip() or UNNAMED, []).append([x0, y0, x1, y1])
    return table
