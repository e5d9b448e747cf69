"""Pictures for people to look at: outlined groups, sheets of tiles, and saving them."""

import base64
import colorsys
import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from synthgen.common.errors import InputError
from synthgen.common.files import write_atomic

_FIRST_HUE, _HUE_STEP = 0.36, 0.382  # green, then steps of the golden angle
_TINT = 0.18  # more marks a group more clearly, and hides more of the object
_GAP = 4  # pixels between the tiles of a sheet
_FORMATS: dict[str, dict[str, Any]] = {
    ".png": {"format": "PNG", "compress_level": 1},
    ".jpg": {"format": "JPEG", "quality": 95},
    ".jpeg": {"format": "JPEG", "quality": 95},
    ".webp": {"format": "WEBP", "lossless": True},
    ".tif": {"format": "TIFF", "compression": "tiff_lzw"},
    ".tiff": {"format": "TIFF", "compression": "tiff_lzw"},
}
_LONGEST_SIDE = {"JPEG": 65_500, "WEBP": 16_383}


def group_colors(count: int) -> np.ndarray:
    """(count, 3) uint8 bright colours, each far in hue from those just before it."""
    colors = [colorsys.hsv_to_rgb((_FIRST_HUE + _HUE_STEP * index) % 1, 0.95, 1) for index in range(count)]
    return (255 * np.reshape(colors, (-1, 3))).astype(np.uint8)


def outline_groups(image: np.ndarray, labels: np.ndarray, groups: Sequence[int] | np.ndarray) -> np.ndarray:
    """The (H, W, 3) uint8 `image`, with each object of the (H, W) label map tinted and outlined by its group."""
    numbers = np.asarray(groups, int)
    color_of_label = np.vstack([np.zeros((1, 3), np.uint8), group_colors(numbers.max(initial=0) + 1)[numbers]])
    paint = color_of_label.take(labels, axis=0)
    inside = labels > 0
    mean_side = math.sqrt(inside.sum() / max(len(numbers), 1))
    thickness = max(1, round(mean_side / 30))
    window = np.ones((2 * thickness + 1, 2 * thickness + 1))
    on_edge = inside & (cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, window) > 0)
    tinted = cv2.addWeighted(image, 1 - _TINT, paint, _TINT, 0)
    picture = cv2.copyTo(tinted, inside.view(np.uint8), image.copy())
    return cv2.copyTo(paint, on_edge.view(np.uint8), picture)


def sheet(tiles: Sequence[np.ndarray], columns: int, side: int) -> np.ndarray:
    """RGB tiles fitted into squares of `side` pixels, row by row on white."""
    pitch = side + _GAP
    rows = math.ceil(len(tiles) / columns)
    canvas = np.full((rows * pitch - _GAP, min(columns, len(tiles)) * pitch - _GAP, 3), 255, np.uint8)
    for index, tile in enumerate(tiles):
        height, width = (max(round(length * side / max(tile.shape[:2])), 1) for length in tile.shape[:2])
        top, left = index // columns * pitch, index % columns * pitch
        canvas[top : top + height, left : left + width] = resize(tile, width, height)
    return canvas


def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """To (height, width, ...), averaging where it shrinks so that nothing aliases."""
    shrinking = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)


def encode_picture(pixels: np.ndarray, suffix: str, profile: bytes | None = None, **overrides: Any) -> bytes:
    """(H, W, 3 or 4) uint8 as the content of a file with that suffix.

    `profile` is the ICC one, if not sRGB. `overrides` are options of Pillow's encoder, such as `quality`.
    """
    options = _FORMATS[suffix] | overrides
    height, width = pixels.shape[:2]
    if max(height, width) > _LONGEST_SIDE.get(options["format"], math.inf):
        raise InputError(f"{width}x{height} pixels do not fit in a {suffix} file; use .png")
    content = io.BytesIO()
    picture = Image.fromarray(pixels[..., :3] if options["format"] == "JPEG" else pixels)
    picture.save(content, icc_profile=profile, **options)
    return content.getvalue()


def data_url(content: bytes, subtype: str) -> str:
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"


def save_picture(path: Path, pixels: np.ndarray, profile: bytes | None = None) -> None:
    """Write RGB or RGBA pixels in the format that the name says."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path}: the name must end in .png, .jpg, .webp or .tif")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, encode_picture(pixels, path.suffix.lower(), profile))


def shrink_to(pixels: np.ndarray, longest: int) -> np.ndarray:
    """With no side over `longest` pixels. A smaller picture is given back as it is."""
    zoom = longest / max(pixels.shape[:2])
    if zoom >= 1:
        return pixels
    size = max(round(pixels.shape[1] * zoom), 1), max(round(pixels.shape[0] * zoom), 1)
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
