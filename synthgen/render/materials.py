"""Tileable grey textures, made once a process and then sampled by objects and backgrounds."""

from functools import cache

import cv2
import numpy as np

from synthgen.common.draws import Rng, stream

TILE = 512
LEVELS = 40  # grey levels to one standard deviation, about a mean of 128
_RAMP = np.arange(TILE, dtype=np.float32) * np.float32(2 * np.pi / TILE)


def _noise(rng: Rng, *octaves: tuple[int, int, float]) -> np.ndarray:
    """Smooth periodic noise of unit deviation; an octave is (cells across, cells down, weight)."""
    total = np.zeros((TILE, TILE), np.float32)
    for across, down, weight in octaves:
        cells = np.pad(rng.standard_normal((down, across), np.float32), 2, mode="wrap")
        step_x, step_y = TILE // across, TILE // down
        smooth = cv2.resize(cells, None, fx=step_x, fy=step_y, interpolation=cv2.INTER_CUBIC)
        total += weight * smooth[2 * step_y : -2 * step_y, 2 * step_x : -2 * step_x]
    return total / total.std()


def _fractal(rng: Rng, falloff: float) -> np.ndarray:
    return _noise(rng, *((2**octave, 2**octave, falloff**octave) for octave in range(2, 9)))


@cache
def texture(material: str) -> np.ndarray:
    """A (TILE, TILE) uint8 tile."""
    rng = stream("material", material)
    match material:
        case "wood":
            rings = (_RAMP[:, None] * 14 / (2 * np.pi) + 0.45 * _noise(rng, (2, 8, 1), (8, 32, 0.15))) % 1
            grey = 2 * rings**2 + 0.6 * _noise(rng, (8, 256, 1), (4, 16, 0.8))
        case "stone":
            grey = _fractal(rng, 0.85) - 1.5 * (_noise(rng, (128, 128, 1)) > 1.6)
        case "fabric":
            weave = np.sin(_RAMP * 96)[None] * np.sin(_RAMP * 96)[:, None]
            grey = 1.6 * weave + 0.4 * _noise(rng, (256, 16, 1), (16, 256, 1), (8, 8, 0.7))
        case "metal":
            grey = _noise(rng, (4, 512, 1), (16, 256, 0.5), (2, 4, 1.3))
        case "paper":
            grey = _noise(rng, (256, 256, 1), (128, 128, 0.6), (8, 8, 0.5))
        case "marble":
            grey = np.abs(np.sin(_RAMP[None] * 2 + _RAMP[:, None] + 1.4 * _fractal(rng, 0.5))) ** 0.4
        case "leather":
            grey = np.sqrt(np.abs(_noise(rng, (128, 128, 1)))) + 0.15 * _fractal(rng, 0.6)
        case "grass":
            grey = _noise(rng, (256, 64, 1), (128, 32, 0.7)) + 0.8 * _fractal(rng, 0.7)
        case "plastic":
            grey = _fractal(rng, 0.45)
    strength = 0.4 if material == "plastic" else 1
    return (128 + strength * LEVELS * (grey - grey.mean()) / grey.std()).clip(0, 255).astype(np.uint8)


def patch(material: str, rng: Rng, height: int, width: int, step: float) -> np.ndarray:
    """A float32 piece of a texture, in standard deviations, `step` texels to a pixel."""
    x, y = rng.random(2) * (max(TILE - 2 - step * width, 0), max(TILE - 2 - step * height, 0))  # wrapping is slow
    view = np.array([[step, 0, x], [0, step, y]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    grey = cv2.warpAffine(texture(material), view, (width, height), flags=flags, borderMode=cv2.BORDER_WRAP)
    return (grey.astype(np.float32) - 128) * np.float32(1 / LEVELS)
