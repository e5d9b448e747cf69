"""Random crops and the degradations that real pictures suffer."""

import cv2
import numpy as np

from synthgen.common import draws
from synthgen.common.draws import Rng


def crop(rng: Rng, image: np.ndarray, labels: np.ndarray, span: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """A random square of `span` pixels, resized to `side`, and perhaps mirrored or turned."""
    top, left = (draws.integer(rng, (0, limit - span)) for limit in labels.shape)
    window = np.s_[top : top + span, left : left + span]
    image = cv2.resize(image[window], (side, side), interpolation=cv2.INTER_AREA if span > side else cv2.INTER_LINEAR)
    labels = cv2.resize(labels[window].astype(np.float32), (side, side), interpolation=cv2.INTER_NEAREST_EXACT)
    if rng.random() < 0.5:
        image, labels = cv2.flip(image, 1), cv2.flip(labels, 1)
    if rng.random() < 0.15:
        image, labels = cv2.transpose(image), cv2.transpose(labels)
    return image, labels.astype(np.int32)


def degrade(rng: Rng, image: np.ndarray, object_size: float) -> np.ndarray:
    """Change tone and colour, and lose resolution down to about 10 pixels an object."""
    side = len(image)
    low, high = rng.random() ** 3 * 70, 255 - rng.random() ** 3 * 70 + rng.random() ** 2 * 70
    tones = low + (high - low) * np.linspace(0, 1, 256)[:, None] ** np.exp(rng.normal(0, 0.18))
    image = cv2.LUT(image, (tones * np.exp(rng.normal(0, 0.05, 3))).clip(0, 255).astype(np.uint8)[None])
    saturation = 0.0 if rng.random() < 0.08 else np.exp(rng.normal(-0.05, 0.2))
    image = cv2.transform(image, saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114]))
    if rng.random() < 0.65:
        small = [round(side / draws.log_uniform(rng, (1, max(object_size / 10, 1))) ** 0.9)] * 2
        small[0] = round(small[0] * draws.uniform(rng, (0.75, 1)))
        image = cv2.resize(image, [max(length, 16) for length in small], interpolation=cv2.INTER_AREA)
    if rng.random() < 0.25:
        image = cv2.addWeighted(image, 1.7, cv2.blur(image, (3, 3)), -0.7, 0)
    if rng.random() < 0.4:
        quality = [cv2.IMWRITE_JPEG_QUALITY, draws.integer(rng, (45, 95))]
        image = cv2.imdecode(cv2.imencode(".jpg", image, quality)[1], cv2.IMREAD_COLOR)
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_CUBIC if rng.random() < 0.5 else cv2.INTER_LINEAR)
