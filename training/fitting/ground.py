"""Telling the background from the objects, more exactly than the counter's rounded masks do."""

import cv2
import numpy as np

from training.scene.inpainting import fill_smoothly

_MOST_TRIMMED = 0.6  # a mask that would lose more is of an object with the ground's own colour


def separate_ground(image: np.ndarray, labels: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """The picture without its objects of about `size` pixels, and the labels without the ground that they overhang."""
    inside = labels > 0
    distance = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)
    # Far enough out to miss the tips that the masks cut off, unless that leaves hardly any ground.
    ground = distance > 1.5 + 0.1 * size
    ground = ground if ground.mean() > 0.25 else distance > 1.5
    backdrop = cv2.GaussianBlur(fill_smoothly(image, ~ground), (0, 0), size / 8)
    if not ground.any():
        return backdrop, labels
    contrast = np.linalg.norm(image.astype(np.float32) - backdrop, axis=2)
    typical = np.median(contrast[inside])
    if np.percentile(contrast[ground], 80) > 0.2 * typical:
        return backdrop, labels
    _, parts = cv2.connectedComponents(((contrast < 0.22 * typical) | ~inside).view(np.uint8), connectivity=4)
    overhang = inside & np.isin(parts, np.unique(parts[~inside]))
    trimmed = np.bincount(labels.ravel(), overhang.ravel()) / np.bincount(labels.ravel()).clip(1)
    return backdrop, np.where(overhang & (trimmed < _MOST_TRIMMED)[labels], 0, labels)
