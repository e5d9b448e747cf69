"""The picture behind the objects."""

import math
from functools import cache

import cv2
import numpy as np

from synthgen import draws, layouts, materials
from synthgen.scene import Backdrop
from synthgen.sources import Sources


def paint_background(backdrop: Backdrop, size: int, perspective: float, sources: Sources) -> np.ndarray:
    rng = np.random.default_rng(backdrop.seed)
    if backdrop.kind == "flat":
        row = np.full((1, size, 3), np.rint(backdrop.color), np.uint8)
        return np.repeat(row, size, axis=0)
    if backdrop.kind == "material":
        return _material(rng, backdrop, size, perspective)
    blurred = backdrop.kind == "blurred"
    photo = sources.photo(backdrop.photo, small=blurred)
    side = max(int(min(photo.shape[:2]) * draws.uniform(rng, (0.35, 1.0))), 1)
    top, left = (draws.integer(rng, (0, limit - side)) for limit in photo.shape[:2])
    crop = photo[top : top + side, left : left + side]
    if blurred:
        crop = cv2.resize(crop, (64, 64), interpolation=cv2.INTER_AREA)
        crop = cv2.GaussianBlur(crop, (0, 0), draws.uniform(rng, (3, 8)))
    shrinking = len(crop) > 1.5 * size
    return cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def _material(rng: draws.Rng, backdrop: Backdrop, size: int, perspective: float) -> np.ndarray:
    span = materials.TILE * draws.log_uniform(rng, (0.4, 1.4))
    turn = rng.random() * math.pi * (rng.random() < 0.6)
    cos, sin = span * math.cos(turn), span * math.sin(turn)
    x, y = (1.5 + rng.random(2)) * materials.TILE - ((cos - sin) / 2, (sin + cos) / 2)
    to_tile = np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])
    view = to_tile @ np.linalg.inv(layouts.tilt(perspective)) @ np.diag([1 / size, 1 / size, 1])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    tile = _repeated(backdrop.material)
    grey = cv2.warpPerspective(tile, view, (size, size), flags=flags, borderMode=cv2.BORDER_WRAP)
    deviation = (np.arange(256)[:, None] - 128) / materials.LEVELS * backdrop.contrast
    color = np.array(backdrop.color)
    tones = (color + deviation * (0.3 * color + 8) * rng.uniform(0.8, 1.2, 3)).clip(0, 255).astype(np.uint8)
    packed = cv2.LUT(grey, cv2.cvtColor(tones[None], cv2.COLOR_RGB2RGBA).view(np.int32).ravel())
    return cv2.cvtColor(packed.view(np.uint8).reshape(size, size, 4), cv2.COLOR_RGBA2RGB)


@cache
def _repeated(material: str) -> np.ndarray:
    """OpenCV is six times slower where it has to wrap around, so the view is kept within a larger texture."""
    return np.tile(materials.texture(material), (4, 4))
