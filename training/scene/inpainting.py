"""What lies behind the objects."""

import cv2
import numpy as np


def fill_smoothly(image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Fill `hole` from ever coarser means of the known pixels. Time is linear however large the hole is."""
    known = (hole == 0).astype(np.float32)
    if not known.any():
        return np.full_like(image, image.reshape(-1, 3).mean(0))
    pyramid = [np.dstack([image * known[..., None], known])]
    while max(pyramid[-1].shape[:2]) > 1:
        pyramid.append(cv2.pyrDown(pyramid[-1], borderType=cv2.BORDER_REPLICATE))
    filled = pyramid[-1][..., :3] / pyramid[-1][..., 3:]
    for level in pyramid[-2::-1]:
        coarser = cv2.resize(filled, level.shape[1::-1])
        trust = np.maximum(level[..., 3:], 0.25)
        filled = level[..., :3] / trust + coarser * (1 - level[..., 3:] / trust)
    return filled.round().clip(0, 255).astype(np.uint8)


def erase(photo: np.ndarray, labels: np.ndarray, gone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The photo without the `gone` pixels of a label map, and the pixels that changed: those, and a rim of ground."""
    rim = 1 + round(0.1 * np.sqrt((labels > 0).sum() / max(labels.max(), 1)))
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * rim + 1,) * 2)
    hole, occupied = (cv2.dilate(mask.view(np.uint8), disc).view(bool) for mask in (gone, labels > 0))
    hole = hole & (gone | (labels == 0))
    return _fill_hole(photo, hole, occupied), hole


def _fill_hole(image: np.ndarray, hole: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """The background under `hole`, taken only from pixels that are not `occupied`, with its grain put back."""
    smooth = fill_smoothly(image, occupied | hole)
    ground = np.flatnonzero(~(occupied | hole))
    if len(ground):
        grain = cv2.subtract(image, cv2.medianBlur(image, 3), dtype=cv2.CV_16S).reshape(-1, 3)
        borrowed = grain[np.random.default_rng(0).choice(ground, int(hole.sum()))].clip(-8, 8)
        smooth[hole] = (smooth[hole] + borrowed).clip(0, 255)
    return np.where(hole[..., None], smooth, image)
