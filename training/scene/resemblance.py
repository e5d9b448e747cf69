"""Which objects look alike, by what a person sees at a glance: colour, size and shape."""

import cv2
import numpy as np

from training.scene.composition import Composition
from training.scene.frames import moments, prototype_sprite

# How much two objects may differ in one respect and just look alike.
_LIGHTNESS = 32  # of CIELAB's 100; light alone changes it much
_CHROMA, _CHROMA_GROWTH = 12, 0.35  # in CIELAB, beside grey; vivid colours may differ by this share more
_SIZE, _ELONGATION = 0.4, 0.45  # logarithms of ratios
_RAGGEDNESS, _RAGGEDNESS_GROWTH = 0.04, 0.4  # likewise; a square is 0.046 more ragged than a disc
_OTHER_GROUP = 0.6  # the counter's verdict is one more respect
_LIMITS = 0.7, 1.5  # the line between like and unlike is drawn in the widest gap between these distances


def traits(color: np.ndarray, area: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """(N, 6), in which a distance of 1 is just unlike; from (N, 3) mean RGB 0-255, (N,) area and (N, 2, 2) moments."""
    lab = cv2.cvtColor(color[None].astype(np.float32) / 255, cv2.COLOR_RGB2Lab)[0]
    hue = lab[:, 1:] / (_CHROMA + _CHROMA_GROWTH * np.linalg.norm(lab[:, 1:], axis=1, keepdims=True))
    minor, major = np.sqrt(np.linalg.eigvalsh(covariance).clip(1e-6)).T
    raggedness = np.log(4 * np.pi * minor * major / area).clip(0)  # 0 for an ellipse
    return np.column_stack(
        [
            lab[:, 0] / _LIGHTNESS,
            hue,
            np.log(area) / 2 / _SIZE,
            np.log(major / minor) / _ELONGATION,
            raggedness / (_RAGGEDNESS + _RAGGEDNESS_GROWTH * raggedness),
        ]
    )


def alike(scene: Composition, index: int) -> np.ndarray:
    """(N,) bool. Instances are judged whole, as the fit draws them, so that being partly hidden changes nothing."""
    elements = scene.elements
    colors, areas, covariances = [], [], []
    for element in (elements[other] for other in range(len(scene))):
        sprite = prototype_sprite(scene.prototypes[element.prototype], float(element.appearance), element.color)
        outline, frame = moments(sprite.alpha), np.linalg.inv(element.inverse.numpy())
        colors.append(sprite.colors[sprite.alpha >= 0.5 * sprite.alpha.max()].mean(0))
        areas.append(outline.area * abs(np.linalg.det(frame)))
        covariances.append(frame @ outline.covariance @ frame.T)
    described = traits(np.array(colors), np.array(areas), np.array(covariances))
    other_group = (elements.prototype != elements.prototype[index]).numpy()
    distance = np.hypot(np.linalg.norm(described - described[index], axis=1), _OTHER_GROUP * other_group)
    marks = np.unique(np.append(distance, _LIMITS).clip(*_LIMITS))
    return distance <= marks[np.diff(marks).argmax()]
