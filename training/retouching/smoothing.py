"""Carrying known values smoothly into the places where there are none."""

import cv2
import numpy as np

_ENOUGH_KNOWN = 0.25  # a cell with this share of known pixels ignores coarser ones; less is sharper and blotchier


def extend(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Float32 (H, W) or (H, W, C) values, with those that are not `known` made from ever coarser means of the rest.

    Time is linear in the picture's size, however large the holes are. With nothing known, all is the mean.
    """
    stack = values.reshape(*known.shape, -1).astype(np.float32)
    if not known.any():
        return np.broadcast_to(stack.mean((0, 1)), stack.shape).reshape(values.shape).copy()
    # Each level holds the known values times their share of the cell, and that share.
    shares = [known.astype(np.float32)]
    sums = [stack * shares[0][..., None]]
    while max(shares[-1].shape) > 1:
        shares.append(cv2.pyrDown(shares[-1], borderType=cv2.BORDER_REPLICATE))
        sums.append(np.atleast_3d(cv2.pyrDown(sums[-1], borderType=cv2.BORDER_REPLICATE)))
    filled = sums.pop() / shares.pop()
    for total, share in zip(reversed(sums), reversed(shares), strict=True):
        coarser = np.atleast_3d(cv2.resize(filled, share.shape[::-1]))
        enough = np.maximum(share, _ENOUGH_KNOWN)
        filled = total / enough[..., None] + coarser * (1 - share / enough)[..., None]
    return filled.reshape(values.shape)


def fill_smoothly(image: np.ndarray, hole: np.ndarray) -> np.ndarray:
    """An (H, W, 3) uint8 image with its (H, W) bool `hole` filled by `extend`."""
    return as_bytes(extend(image, ~hole))


def as_bytes(values: np.ndarray) -> np.ndarray:
    """Levels from 0 to 255, rounded and clipped."""
    return np.rint(values).clip(0, 255).astype(np.uint8)
