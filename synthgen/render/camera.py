"""What the lens and sensor add: blur, uneven light, a colour cast, vignetting and noise. No label moves."""

from functools import cache

import cv2
import numpy as np

from synthgen.common.draws import stream
from synthgen.plan.description import SceneDescription
from synthgen.render.kernels import expose

_NOISE_LEVELS = 32  # int8 steps to one standard deviation
_NOISE_LENGTH = 1 << 18
_FIELD = np.linspace(-1, 1, 32, dtype=np.float32)
_CORNER_FALLOFF = (_FIELD[:, None] ** 2 + _FIELD**2) / 2


@cache
def _noise() -> np.ndarray:
    return (stream("sensor").standard_normal(_NOISE_LENGTH) * _NOISE_LEVELS).clip(-127, 127).round().astype(np.int8)


def photograph(image: np.ndarray, scene: SceneDescription) -> np.ndarray:
    if scene.blur:
        width = 2 * max(round(1.8 * scene.blur), 1) + 1
        image = cv2.GaussianBlur(image, (width, width), scene.blur)
    if scene.noise or scene.vignette or scene.uneven_light or scene.cast:
        rng, size = np.random.default_rng(scene.seed), len(image)
        patches = cv2.resize(rng.standard_normal((4, 4), np.float32), (32, 32), interpolation=cv2.INTER_CUBIC)
        field = np.exp(scene.uneven_light * patches) * (1 - scene.vignette * _CORNER_FALLOFF)
        gain = cv2.resize((128 * field + 0.5).clip(0, 255).astype(np.uint8), (size, size))
        starts = rng.integers(_NOISE_LENGTH - 3 * size, size=size)
        strength = round(scene.noise * 256 / _NOISE_LEVELS)
        gain = cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB)
        if scene.cast:
            balance = np.exp(scene.cast * (rng.standard_normal(3) + 2 * rng.standard_normal()).clip(-4, 4))
            gain = cv2.transform(gain, np.diag(balance))
        expose(image, gain, _noise(), starts, strength)
    return image
