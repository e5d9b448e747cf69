"""Lifting one object out of a photo: its own pixels, with a soft edge that holds none of the ground's colour."""

import math

import cv2
import numpy as np

from training.retouching.outlines import REACH, snap
from training.retouching.smoothing import extend
from training.retouching.sprites import Sprite
from training.retouching.windows import Window, blurred, distance_to

_SMALLEST, _LARGEST = 24, 96  # pixels across an object while its outline is sought: exactness against time
_MUCH_MOVED = 0.08  # of its area; such an outline had misleading samples of colour, and is sought once more
_EDGE = 1.5  # such pixels, on either side of the outline, in which object and ground may mix
_CLEAR_CONTRAST = 40.0  # levels between object and ground at which colour, and not the outline, decides half of opacity
_DEAD_ZONE = 0.12  # opacity this near to 0 or 1 is taken for noise


def lift(photo: np.ndarray, labels: np.ndarray, label: int, box: Window, exact: bool) -> Sprite:
    """What the (H, W, 3) uint8 photo shows of one object, whose pixels in the (H, W) `labels` lie in `box`.

    Labels are taken to be rough, and their outline is sought anew, unless they are `exact`.
    """
    size = math.sqrt((labels[box.slices] == label).sum())
    window = box.grown(math.ceil(1.3 * REACH * size) + 5) & Window.of(photo)
    pixels, owners = photo[window.slices], labels[window.slices]
    mask = owners == label
    others = (owners > 0) & ~mask
    zoom = float(np.clip(size, _SMALLEST, _LARGEST)) / size
    if not exact:
        mask = _snapped(pixels, mask, others, zoom)
    edge = _EDGE if exact else _EDGE * max(1, 1 / zoom)

    near = Window.around(mask).grown(math.ceil(2 * edge) + 2) & Window.of(mask)
    colors, alpha = unmix(pixels[near.slices].astype(np.float32), mask[near.slices], others[near.slices], edge)
    return Sprite(near.shifted(window.left, window.top), colors, alpha)


def _snapped(pixels: np.ndarray, mask: np.ndarray, others: np.ndarray, zoom: float) -> np.ndarray:
    height, width = mask.shape
    small = max(round(width * zoom), 1), max(round(height * zoom), 1)
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    rough, near = (cv2.resize(part.astype(np.float32), small, interpolation=method) >= 0.5 for part in (mask, others))
    if not rough.any():
        return mask
    seen = cv2.resize(pixels, small, interpolation=method)
    found = snap(seen, rough, near & ~rough)
    if (found ^ rough).sum() > _MUCH_MOVED * rough.sum():
        found = snap(seen, found, near & ~rough)
    snapped = (cv2.resize(blurred(found.astype(np.float32), 0.6), (width, height)) >= 0.5) & ~others
    return snapped if snapped.any() else mask


def unmix(pixels: np.ndarray, mask: np.ndarray, others: np.ndarray, edge: float) -> tuple[np.ndarray, np.ndarray]:
    """Colours and opacity, such that near the outline each pixel is a mix of the object and what lies beside it."""
    depth = np.where(mask, distance_to(~mask) - 0.5, 0.5 - distance_to(mask)).clip(-1e4, 1e4)
    inner, outer = depth > min(edge, 0.5 * depth.max()), depth < -edge
    front, back = extend(pixels, inner), extend(pixels, outer)
    difference = front - back
    contrast = np.square(difference).sum(2)
    by_color = ((pixels - back) * difference).sum(2) / (contrast + 1)
    by_outline = 0.5 + depth / edge
    # A colour that is no mix of the two, such as a rim's or a thin shadow's, says little.
    unexplained = np.square(pixels - back - by_color.clip(0, 1)[..., None] * difference).sum(2)
    trust = contrast / (contrast + _CLEAR_CONTRAST**2 + 10 * unexplained)
    alpha = trust * by_color.clip(0, 1) + (1 - trust) * by_outline.clip(0, 1)
    alpha = ((alpha - _DEAD_ZONE) / (1 - 2 * _DEAD_ZONE)).clip(0, 1)
    alpha[inner], alpha[outer | others] = 1, 0

    # Opaque pixels keep their values. The fainter one is, the more it takes its inner neighbours' colour.
    own = pixels + (1 - alpha[..., None]) * difference
    return (front + alpha[..., None] * (own - front)).clip(0, 255), alpha
