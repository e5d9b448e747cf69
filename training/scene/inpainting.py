"""What lies behind the objects."""

import cv2
import numpy as np

_ENOUGH_KNOWN = 0.25  # a cell with this share of known pixels ignores coarser ones; less is sharper and blotchier
_RIM = 0.1  # of an object's size, erased around it: more removes its halo and shadow, less spares the ground's pattern
_MOST_GRAIN = 8  # grey levels; a larger difference from the neighbours is an edge or a speck, and is not copied


def fill_smoothly(image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """Fill the (H, W) `hole` of an (H, W, 3) uint8 image from ever coarser means of the known pixels.

    Time is linear in the image's size, however large the hole is.
    """
    known = (hole == 0).astype(np.float32)
    if not known.any():
        return np.full_like(image, image.reshape(-1, 3).mean(0))
    # Each level holds the known colours times their share of the cell, and then that share.
    pyramid = [np.dstack([image * known[..., None], known])]
    while max(pyramid[-1].shape[:2]) > 1:
        pyramid.append(cv2.pyrDown(pyramid[-1], borderType=cv2.BORDER_REPLICATE))
    filled = pyramid[-1][..., :3] / pyramid[-1][..., 3:]
    for level in reversed(pyramid[:-1]):
        colors, share = level[..., :3], level[..., 3:]
        coarser = cv2.resize(filled, (level.shape[1], level.shape[0]))
        enough = np.maximum(share, _ENOUGH_KNOWN)
        filled = colors / enough + coarser * (1 - share / enough)
    return filled.round().clip(0, 255).astype(np.uint8)


def erase(photo: np.ndarray, labels: np.ndarray, gone: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (H, W, 3) uint8 photo without the `gone` pixels, and the pixels that changed: those, and a rim of ground.

    `labels` is the (H, W) label map of all its objects. Both masks are (H, W) bool.
    """
    objects = labels > 0
    usual_size = np.sqrt(objects.sum() / max(labels.max(), 1))
    rim = 1 + round(_RIM * usual_size)
    hole = gone | (_widened(gone, rim) & ~objects)
    return _fill_hole(photo, hole, occupied=_widened(objects, rim)), hole


def _widened(mask: np.ndarray, pixels: int) -> np.ndarray:
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1, 2 * pixels + 1))
    return cv2.dilate(mask.view(np.uint8), disc).view(bool)


def _fill_hole(image: np.ndarray, hole: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """The background under `hole`, taken only from pixels that are not `occupied`, with its grain put back."""
    smooth = fill_smoothly(image, occupied | hole)
    ground = np.flatnonzero(~(occupied | hole))
    if len(ground):
        grain = cv2.subtract(image, cv2.medianBlur(image, 3), dtype=cv2.CV_16S).reshape(-1, 3)
        lenders = np.random.default_rng(0).choice(ground, int(hole.sum()))
        borrowed = grain[lenders].clip(-_MOST_GRAIN, _MOST_GRAIN)
        smooth[hole] = (smooth[hole] + borrowed).clip(0, 255)
    return np.where(hole[..., None], smooth, image)
