"""Random draws from the ranges, weights and palettes of a recipe."""

import bisect
import colorsys
import hashlib
import itertools
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

Color = tuple[float, float, float]  # RGB, 0-255
Rng = np.random.Generator
T = TypeVar("T")

# Hue, saturation and value ranges.
_PALETTES = {
    "dark": ((0, 1), (0, 1), (0, 0.25)),
    "pale": ((0, 1), (0, 0.2), (0.75, 1)),
    "bright": ((0, 1), (0, 1), (0.6, 1)),
    "dye": ((0, 1), (0.9, 1), (0.4, 1)),
    "grey": ((0, 1), (0, 0.08), (0.1, 0.95)),
    "foliage": ((0.12, 0.4), (0.25, 0.85), (0.25, 0.8)),
    "stain": ((0.55, 1.1), (0.2, 0.8), (0.3, 0.85)),
}


def stream(*key: object) -> Rng:
    """A generator that depends on `key` alone."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:16]))


def chance(rng: Rng, probability: float) -> bool:
    """Draws nothing at 0, so that a setting which is off leaves the later draws as they are without it."""
    return probability > 0 and rng.random() < probability


def amount(rng: Rng, span: tuple[float, float]) -> float:
    """As `uniform`, and draws nothing from a range of one value, for the same reason as `chance`."""
    return span[0] if span[0] == span[1] else uniform(rng, span)


def uniform(rng: Rng, span: tuple[float, float]) -> float:
    return span[0] + (span[1] - span[0]) * rng.random()


def log_uniform(rng: Rng, span: tuple[float, float]) -> float:
    return span[0] * (span[1] / span[0]) ** rng.random()


def integer(rng: Rng, span: tuple[int, int]) -> int:
    return span[0] + int(rng.random() * (span[1] - span[0] + 1))


def log_integer(rng: Rng, span: tuple[int, int]) -> int:
    return min(span[1], math.floor(log_uniform(rng, (span[0] + 1, span[1] + 2))) - 1)


def seed(rng: Rng) -> int:
    return int(rng.random() * 2**31)


def pick(rng: Rng, weights: Mapping[T, float]) -> T:
    names, totals = _cumulative(tuple(weights.items()))
    return names[min(bisect.bisect_right(totals, rng.random() * totals[-1]), len(names) - 1)]


@lru_cache(1024)
def _cumulative(weights: tuple[tuple[Any, float], ...]) -> tuple[list[Any], list[float]]:
    # Sorted, so that the order in which a recipe lists its weights changes nothing.
    ranked = sorted((item for item in weights if item[1] > 0), key=lambda item: str(item[0]))
    return [name for name, _ in ranked], list(itertools.accumulate(weight for _, weight in ranked))


def color(rng: Rng, palette: str) -> Color:
    if palette == "rgb":
        red, green, blue = rng.random(3).tolist()
    elif palette == "natural":
        # Most things people photograph are red to green, or nearly grey.
        hue = uniform(rng, (-0.05, 0.3)) if rng.random() < 0.65 else rng.random()
        saturation = rng.random() * (0.2 if rng.random() < 0.3 else 1)
        red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, 0.1 + 0.9 * rng.random() ** 0.6)
    else:
        hue, saturation, value = (uniform(rng, span) for span in _PALETTES[palette])
        hue = round(3 * hue) / 3 if palette == "dye" else hue  # a stain is shown in one channel
        red, green, blue = colorsys.hsv_to_rgb(hue % 1, saturation, value)
    return 255 * red, 255 * green, 255 * blue
