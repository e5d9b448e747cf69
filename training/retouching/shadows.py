"""The shadows that a photo's objects cast on the ground.

All objects stand in one light, so each shadow is the same few shifted and blurred copies of its object's silhouette.
Fitted to many objects at once, those hold none of the ground's pattern, and they still hold for an object that has been
turned, resized or replaced.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.optimize import nnls

from training.retouching.smoothing import extend
from training.retouching.sprites import Sprite, shift
from training.retouching.windows import Window, blurred, distance_to

# Lengths are in object sizes.
LONGEST = 0.6  # shadow; longer ones would be sought among more of the ground's own blotches
_BLURS = 0.015, 0.035, 0.07, 0.13  # wider ones would take the ground's own slow changes for shadow
_SIDE = 48  # pixels across an object while the light is fitted: exactness against time
_MOST_LOBES = 4
_FAINTEST = 0.03  # the share of light that a lobe must take where it shows
_SURE = 4.0  # standard errors by which it must show across the objects; fewer make shadows of the ground's pattern
_DARKEST = 0.9


class Lobe(NamedTuple):
    """One copy of the silhouette."""

    dx: float
    dy: float
    blur: float
    strength: float  # the share of the light that it takes


Light = tuple[Lobe, ...]


def cast(sprite: Sprite, light: Light, size: float) -> Sprite:
    """The shadow of an object that is `size` pixels across, as a black sprite."""
    reach = max((max(abs(lobe.dx), abs(lobe.dy)) + 3 * lobe.blur for lobe in light), default=0)
    window = sprite.window.grown(math.ceil(reach * size))
    darkness = darkness_of(window.cut(sprite.alpha, sprite.window), light, size)
    return Sprite(window, np.zeros((*window.shape, 3), np.float32), darkness)


def darkness_of(silhouettes: np.ndarray, light: Light, size: float) -> np.ndarray:
    """(H, W) float32 share of the light that is lost, for the (H, W) float32 opacity of objects of one size."""
    darkness = np.zeros_like(silhouettes)
    for lobe in light:
        darkness += lobe.strength * _shape(silhouettes, lobe, size)
    return darkness.clip(0, _DARKEST)


def _shape(silhouettes: np.ndarray, lobe: Lobe, size: float) -> np.ndarray:
    moved = shift(lobe.dx * size, lobe.dy * size)[:2]
    return cv2.warpAffine(blurred(silhouettes, max(lobe.blur * size, 0.3)), moved, silhouettes.shape[::-1])


def _dimming(pixels: np.ndarray, lit: np.ndarray, size: float) -> np.ndarray:
    """(H, W) float32 share by which each pixel is darker than the `lit` ground around it; negative if lighter."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    ground = blurred(extend(grey, lit), size / 6)
    return ((ground - grey) / np.maximum(ground, 24)).clip(-1, 1)  # on a black ground, noise would be a large share


class _Surroundings(NamedTuple):
    """Of each of N objects, scaled to `_SIDE` pixels across: (N, S, S) float32."""

    silhouettes: np.ndarray  # its own and its neighbours'
    darkness: np.ndarray
    weight: np.ndarray  # 0 but on its own share of the ground, and less where that is busy


def estimate_light(photo: np.ndarray, labels: np.ndarray, objects: Sequence[tuple[int, Sprite]]) -> Light:
    """From some of the objects of an (H, W) label map: their labels and sprites. Empty if they cast no shadow."""
    if not objects:
        return ()
    parts = [_surroundings(photo, labels, label, sprite) for label, sprite in objects]
    seen = _Surroundings(*(np.stack(maps) for maps in zip(*parts, strict=True)))
    silhouettes, darkness, weight = (maps.reshape(-1, maps.shape[2]) for maps in seen)  # one below the other
    if not weight.any():
        return ()
    used = weight > 0
    root = np.sqrt(weight[used])

    # Matching pursuit: add the lobe that explains most of what is left, then weigh all of them anew.
    search = _LobeSearch(silhouettes, weight)
    light: Light = ()
    shapes: list[np.ndarray] = []
    left = darkness
    for _ in range(_MOST_LOBES):
        for lobe in search.best(left):
            shape = _shape(silhouettes, lobe, _SIDE)
            if _shows(shape.reshape(seen.weight.shape), left.reshape(seen.weight.shape), seen):
                break
        else:
            break
        shapes.append(shape)
        strengths, _ = nnls(np.column_stack([each[used] * root for each in shapes]), darkness[used] * root)
        light = tuple(old._replace(strength=float(new)) for old, new in zip((*light, lobe), strengths, strict=True))
        left = darkness - np.tensordot(strengths.astype(np.float32), shapes, 1)
    return tuple(lobe for lobe in light if lobe.strength > 0)


def _surroundings(photo: np.ndarray, labels: np.ndarray, label: int, sprite: Sprite) -> _Surroundings:
    side, half = 3 * _SIDE, math.ceil(1.5 * sprite.size)
    x, y = (sprite.window.left + sprite.window.right) // 2, (sprite.window.top + sprite.window.bottom) // 2
    window = Window(x - half, y - half, x + half, y + half)
    owners = window.cut(labels, outside=-1)
    own = window.cut(sprite.alpha, sprite.window)
    neighbours = ((owners > 0) & (owners != label)).astype(np.float32)
    # Pixels at an edge are partly the object's, and would pass for a thin shadow.
    on_ground = (distance_to((own > 0) | (neighbours > 0)) > 1.5) & (owners >= 0)
    own, neighbours, ground, pixels = (
        cv2.resize(values, (side, side), interpolation=cv2.INTER_AREA)
        for values in (own, neighbours, on_ground.astype(np.float32), window.cut(photo))
    )
    ground = ground > 0.99
    if not ground.any():
        return _Surroundings(own, np.zeros_like(own), np.zeros_like(own))
    to_own, to_neighbour = distance_to(own > 0.3), distance_to(neighbours > 0.3)
    distance = np.minimum(to_own, to_neighbour)
    lit = ground & (distance >= min(LONGEST * _SIDE, np.percentile(distance[ground], 75)))
    darkness = _dimming(pixels, lit, _SIDE)
    weight = ground & (to_own <= to_neighbour) & (to_own < 1.3 * LONGEST * _SIDE)
    return _Surroundings(np.maximum(own, neighbours), darkness, weight / (darkness[lit].var() + np.float32(0.002)))


class _LobeSearch:
    """Tries every shift of every blur at once, by correlation."""

    def __init__(self, silhouettes: np.ndarray, weight: np.ndarray) -> None:
        self.reach, self.weight = round(LONGEST * _SIDE), weight / weight.sum()
        self.blurred = [np.pad(blurred(silhouettes, blur * _SIDE), self.reach) for blur in _BLURS]
        power = np.stack([cv2.matchTemplate(each**2, self.weight, cv2.TM_CCORR) for each in self.blurred])
        self.power = power + 1e-3  # so that a lobe which hardly shows cannot claim a great strength

    def best(self, darkness: np.ndarray) -> Iterator[Lobe]:
        """For each blur, the shift that explains most of the darkness; the best blur first."""
        match = np.stack([cv2.matchTemplate(each, self.weight * darkness, cv2.TM_CCORR) for each in self.blurred])
        strength = (match / self.power).clip(0, _DARKEST)
        gain = 2 * strength * match - strength**2 * self.power
        for blur in np.argsort(-gain.max((1, 2))).tolist():
            row, column = divmod(int(gain[blur].argmax()), gain.shape[2])
            yield Lobe((self.reach - column) / _SIDE, (self.reach - row) / _SIDE, _BLURS[blur], 0)


def _shows(shape: np.ndarray, darkness: np.ndarray, seen: _Surroundings) -> bool:
    """Whether the objects agree that a lobe of this shape is dark."""
    power = (seen.weight * shape**2).sum((1, 2))
    telling = power > 0.1 * power.max()
    if not telling.any():
        return False
    strengths = (seen.weight * shape * darkness).sum((1, 2))[telling] / power[telling]
    # Few objects may agree by chance, so the ground's own variation counts as one more.
    variation = darkness[seen.weight > 0].var()
    spread = math.sqrt((np.square(strengths - strengths.mean()).sum() + variation) / len(strengths))
    return bool(strengths.mean() > max(_FAINTEST, _SURE * spread / math.sqrt(len(strengths))))
