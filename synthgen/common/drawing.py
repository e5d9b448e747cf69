"""Pictures for people to look at: outlined groups, sheets of tiles, and saving them."""

import base64
import colorsys
import math
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from synthgen.common.errors import InputError
from synthgen.common.files import write_atomic


def group_colors(count: int) -> np.ndarray:
    """(count, 3) bright colours, each far in hue from those just before it."""
    hues = [colorsys.hsv_to_rgb((0.36 + 0.382 * index) % 1, 0.95, 1) for index in range(count)]
    return (255 * np.reshape(hues, (-1, 3))).astype(np.uint8)


def outline_groups(image: np.ndarray, labels: np.ndarray, groups: Sequence[int] | np.ndarray) -> np.ndarray:
    """`image` with each object tinted and outlined in the colour of its group."""
    numbers = np.asarray(groups, int)
    colors = np.vstack([np.zeros((1, 3), np.uint8), group_colors(numbers.max(initial=0) + 1)[numbers]])
    paint = colors.take(labels, axis=0)
    inside = labels > 0
    thickness = max(1, round(math.sqrt(inside.sum() / max(len(numbers), 1)) / 30))
    spread = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2 * thickness + 1,) * 2))
    picture = cv2.copyTo(cv2.addWeighted(image, 0.82, paint, 0.18, 0), inside.view(np.uint8), image.copy())
    return cv2.copyTo(paint, (inside & (spread > 0)).view(np.uint8), picture)


def sheet(tiles: Sequence[np.ndarray], columns: int, side: int) -> np.ndarray:
    """Tiles fitted into squares of `side` pixels, row by row on white."""
    pitch = side + 4
    canvas = np.full(
        (math.ceil(len(tiles) / columns) * pitch - 4, min(columns, len(tiles)) * pitch - 4, 3), 255, np.uint8
    )
    for index, tile in enumerate(tiles):
        height, width = (max(round(length * side / max(tile.shape[:2])), 1) for length in tile.shape[:2])
        top, left = index // columns * pitch, index % columns * pitch
        canvas[top : top + height, left : left + width] = resize(tile, width, height)
    return canvas


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    shrinking = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def encode_picture(pixels: np.ndarray, suffix: str) -> bytes:
    order = cv2.COLOR_RGBA2BGRA if pixels.shape[2] == 4 else cv2.COLOR_RGB2BGR
    return cv2.imencode(suffix, cv2.cvtColor(pixels, order))[1].tobytes()


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def save_picture(path: Path, pixels: np.ndarray) -> None:
    """Write RGB or RGBA pixels in the format that the name says."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff"):
        raise InputError(f"{path}: the name must end in .png, .jpg, .webp or .tif")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, encode_picture(pixels, path.suffix.lower()))


def shrink_to(pixels: np.ndarray, longest: int) -> np.ndarray:
    zoom = longest / max(pixels.shape[:2])
    if zoom >= 1:
        return pixels
    size = max(round(pixels.shape[1] * zoom), 1), max(round(pixels.shape[0] * zoom), 1)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
