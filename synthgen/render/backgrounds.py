"""The picture behind the objects."""

import math
from functools import cache

import cv2
import numpy as np

from synthgen.common import draws
from synthgen.plan import layouts
from synthgen.plan.description import Backdrop
from synthgen.render import materials
from synthgen.render.kernels import lay_floor
from synthgen.sources.pools import Sources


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
    x, y = rng.random(2) * materials.TILE
    to_tile = np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])
    view = to_tile @ np.linalg.inv(layouts.tilt(perspective)) @ np.diag([1 / size, 1 / size, 1])
    deviation = (np.arange(256)[:, None] - 128) / materials.LEVELS * backdrop.contrast
    color = np.array(backdrop.color)
    tones = (color + deviation * (0.3 * color + 8) * rng.uniform(0.8, 1.2, 3)).clip(0, 255).astype(np.uint8)
    return lay_floor(_wrapped(backdrop.material), view, tones, size)


@cache
def _wrapped(material: str) -> np.ndarray:
    return np.pad(materials.texture(material), (0, 1), "wrap")
