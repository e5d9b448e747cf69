"""Telling the background from the objects, more exactly than the counter's rounded masks do."""

import cv2
import numpy as np

from training.retouching.smoothing import fill_smoothly

# Sure ground lies this far from every mask: some pixels, and a share of the objects' size. Farther misses more of the
# tips that masks cut off, and leaves less ground to learn from.
_BLUR_PIXELS, _TIP_SHARE = 1.5, 0.1
_LEAST_GROUND = 0.25  # of the picture; with less, ground is taken nearer to the masks
# Both are shares of the objects' usual contrast. Higher ones trim more of the ground, and more of faint objects.
_BUSY_GROUND = 0.2  # ground that varies more is too like the objects for any trimming
_LIKE_GROUND = 0.22  # a mask's pixel that differs less from the ground may be ground
_MOST_TRIMMED = 0.6  # a mask that would lose more is of an object with the ground's own colour


def separate_ground(image: np.ndarray, labels: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """The (H, W, 3) uint8 image without its objects, and the (H, W) labels without the ground that they overhang.

    The objects are about `size` pixels across.
    """
    inside = labels > 0
    distance = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)
    ground = distance > _BLUR_PIXELS + _TIP_SHARE * size
    if ground.mean() <= _LEAST_GROUND:
        ground = distance > _BLUR_PIXELS
    backdrop = cv2.GaussianBlur(fill_smoothly(image, ~ground), (0, 0), size / 8)
    if not ground.any():
        return backdrop, labels

    contrast = np.linalg.norm(image.astype(np.float32) - backdrop, axis=2)
    usual = np.median(contrast[inside])
    if np.percentile(contrast[ground], 80) > _BUSY_GROUND * usual:
        return backdrop, labels

    # Only what is joined to the outside is trimmed: a spot of the ground's colour within an object stays.
    like_ground = (contrast < _LIKE_GROUND * usual) | ~inside
    _, parts = cv2.connectedComponents(like_ground.view(np.uint8), connectivity=4)
    overhang = inside & np.isin(parts, np.unique(parts[~inside]))
    lost_share = np.bincount(labels.ravel(), overhang.ravel()) / np.bincount(labels.ravel()).clip(1)
    trimmed = overhang & (lost_share < _MOST_TRIMMED)[labels]
    return backdrop, np.where(trimmed, 0, labels)
