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
    if backdrop.kind == "clouds":
        return _clouds(rng, backdrop, size)
    if backdrop.kind == "blocks":
        return _blocks(rng, backdrop, size, perspective)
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


def _related(rng: draws.Rng, backdrop: Backdrop) -> np.ndarray:
    """A colour that strays from the backdrop's by about its contrast."""
    other = draws.color(rng, draws.pick(rng, {"pale": 1, "dark": 1, "natural": 1}))
    share = min(backdrop.contrast * draws.uniform(rng, (0.3, 1.6)), 1)
    return (1 - share) * np.array(backdrop.color) + share * np.array(other)


def _clouds(rng: draws.Rng, backdrop: Backdrop, size: int) -> np.ndarray:
    """Warped noise through a ramp of colours: connective tissue, soil, water, folds of cloth."""
    side = 192  # drawn small and enlarged, which is quicker and leaves it soft
    material = draws.pick(rng, {"stone": 3, "plastic": 1, "marble": 1, "grass": 2, "wood": 1})
    sway = [materials.patch("plastic", rng, side, side, draws.log_uniform(rng, (0.5, 2.5))) for _ in range(2)]
    places = np.indices((side, side), np.float32) + np.array(sway) * np.float32(draws.uniform(rng, (0, 40)))
    turn = layouts.rotations(np.array(draws.uniform(rng, (0, 360))))
    stretch = draws.log_uniform(rng, (0.25, 1.5)) * np.array([[1], [draws.log_uniform(rng, (0.15, 1))]])
    x, y = np.tensordot((stretch * turn).astype(np.float32), places, 1) + np.float32(rng.random() * materials.TILE)
    grey = cv2.remap(materials.texture(material), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    stops = np.sort(rng.uniform(60, 200, 4))
    colors = np.array([_related(rng, backdrop), backdrop.color, backdrop.color, _related(rng, backdrop)])
    ramp = np.column_stack([np.interp(np.arange(256), stops, channel) for channel in colors.T]).astype(np.uint8)
    return ramp.take(cv2.resize(grey, (size, size), interpolation=cv2.INTER_CUBIC), axis=0)


def _blocks(rng: draws.Rng, backdrop: Backdrop, size: int, perspective: float) -> np.ndarray:
    """Large patches, lines and dashes along two directions: roofs and roads, shelves, a workbench."""
    canvas = _material(rng, backdrop, size, perspective)
    painted = canvas.copy()
    turn = layouts.rotations(np.array(draws.uniform(rng, (0, 90)) * (rng.random() < 0.6)))
    square = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2
    for _ in range(draws.integer(rng, (6, 30))):
        center, color = rng.random(2), _related(rng, backdrop).tolist()
        sides = np.array([draws.log_uniform(rng, (0.25, 1.5)), draws.log_uniform(rng, (0.003, 0.5))])
        step, copies = np.zeros(2), 1
        if rng.random() < 0.25:  # road markings, a grille
            sides = np.array([draws.log_uniform(rng, (0.02, 0.15)), draws.log_uniform(rng, (0.003, 0.008))])
            step, copies = sides * draws.pick(rng, {(2, 0): 1, (0, 3): 1}), draws.integer(rng, (5, 25))
        if rng.random() < 0.5:
            sides, step = sides[::-1], step[::-1]
        for copy in range(copies):
            corners = ((square * sides + copy * step) @ turn + center) * size
            cv2.fillConvexPoly(painted, np.rint(16 * corners).astype(np.int32), color, cv2.LINE_AA, 4)
    return cv2.addWeighted(painted, 0.75, canvas, 0.25, 0)


@cache
def _wrapped(material: str) -> np.ndarray:
    return np.pad(materials.texture(material), (0, 1), "wrap")
