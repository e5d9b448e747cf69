"""Random crops and the degradations that real pictures suffer."""

import cv2
import numpy as np

from synthgen.common import draws
from synthgen.common.draws import Rng

_LUMA = np.array([0.299, 0.587, 0.114])


def crop(
    rng: Rng, image: np.ndarray, labels: np.ndarray, spans: tuple[int, int], side: int
) -> tuple[np.ndarray, np.ndarray]:
    """A random window, `spans` pixels wide and high, as a square of `side` pixels that may be mirrored or bent."""
    width, height = spans
    left, top = draws.integer(rng, (0, labels.shape[1] - width)), draws.integer(rng, (0, labels.shape[0] - height))
    window = np.s_[top : top + height, left : left + width]
    shrinking = min(spans) > 1.3 * side
    image = cv2.resize(image[window], (side, side), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)
    labels = cv2.resize(labels[window].astype(np.float32), (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
    if rng.random() < 0.5:
        image, labels = cv2.flip(image, 1), cv2.flip(labels, 1)
    if rng.random() < 0.2:
        sway = _smooth_noise(rng, side, draws.integer(rng, (5, 12)), 2) * np.float32(draws.uniform(rng, (0.5, 3)))
        sway[..., 0] += np.arange(side, dtype=np.float32)
        sway[..., 1] += np.arange(side, dtype=np.float32)[:, None]
        image = cv2.remap(image, sway, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        labels = cv2.remap(labels, sway, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    return image, labels.astype(np.int32)


def _smooth_noise(rng: Rng, side: int, cells: int, channels: int) -> np.ndarray:
    return cv2.resize(
        rng.standard_normal((cells, cells, channels), np.float32), (side, side), interpolation=cv2.INTER_CUBIC
    )


def regrade(rng: Rng, image: np.ndarray) -> np.ndarray:
    """Other tones and colours for the whole picture, from a slight cast to a faint grey negative."""
    low, high = rng.random() ** 3 * 80, 255 - rng.random() ** 3 * 100 + rng.random() ** 2 * 70
    if rng.random() < 0.06:
        low, high = high, low
    tones = low + (high - low) * np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.22))
    image = cv2.LUT(image, (tones * np.exp(rng.normal(0, 0.05, 3))).clip(0, 255).astype(np.uint8)[None])
    saturation = 0.0 if rng.random() < 0.12 else np.exp(rng.normal(-0.1, 0.25))
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    return cv2.transform(image, mixing[rng.permutation(3)] if rng.random() < 0.15 else mixing)


def relight(rng: Rng, image: np.ndarray) -> np.ndarray:
    """Patches of light and shade, soft or sharp, so that copies of one thing differ from place to place."""
    if rng.random() > 0.35:
        return image
    noise = _smooth_noise(rng, 96, draws.log_integer(rng, (3, 20)), 1)
    light = np.exp(np.tanh(noise * draws.log_uniform(rng, (0.5, 8))) * draws.uniform(rng, (0.1, 0.45)) - 0.05)
    gain = (128 * light[..., None] ** rng.uniform(0.85, 1.15, 3).astype(np.float32)).clip(0, 255).astype(np.uint8)
    return cv2.multiply(image, cv2.resize(gain, image.shape[1::-1]), scale=1 / 128)


def degrade(rng: Rng, image: np.ndarray, object_size: float) -> np.ndarray:
    """Lose resolution down to about 7 pixels an object, and gain noise, sharpening and JPEG blocks."""
    side = len(image)
    if rng.random() < 0.55:
        small = round(side / draws.log_uniform(rng, (1, max(object_size / 7, 1))) ** 0.9)
        narrower = round(small * draws.uniform(rng, (0.8, 1)))
        image = cv2.resize(image, (max(narrower, 16), max(small, 16)), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.2:
        grain = rng.standard_normal(image.shape[:2], np.float32) * np.float32(draws.log_uniform(rng, (2, 14)))
        image = cv2.add(image, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
    if rng.random() < 0.25:
        image = cv2.addWeighted(image, 1.7, cv2.blur(image, (3, 3)), -0.7, 0)
    if rng.random() < 0.35:
        quality = [cv2.IMWRITE_JPEG_QUALITY, draws.integer(rng, (45, 95))]
        image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_CUBIC if rng.random() < 0.7 else cv2.INTER_LINEAR)
