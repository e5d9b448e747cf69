"""The outlines of a mask. Rings and polygons are (N, 2) x, y in pixels."""

import cv2
import numpy as np


def edge_rings(mask: np.ndarray, every_corner: bool = False) -> list[list[np.ndarray]]:
    """For each piece of an (H, W) bool mask its outer ring and then its holes', exactly along its pixels' edges.

    With `every_corner`, straight stretches keep a point at each pixel.
    """
    # At twice the resolution, each outermost pixel lies nearest to one corner of the grid.
    doubled = cv2.resize(mask.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    return [[_without_repeats((ring + 1) // 2) for ring in piece] for piece in pixel_rings(doubled, every_corner)]


def pixel_rings(mask: np.ndarray, every_pixel: bool = False) -> list[list[np.ndarray]]:
    """For each piece of an (H, W) uint8 mask its outer ring and then its holes', through its outermost pixels."""
    method = cv2.CHAIN_APPROX_NONE if every_pixel else cv2.CHAIN_APPROX_SIMPLE
    contours, hierarchy = cv2.findContours(mask, cv2.RETR_CCOMP, method)
    parents = hierarchy[0, :, 3].tolist()
    pieces = {index: [contours[index][:, 0]] for index, parent in enumerate(parents) if parent < 0}
    for contour, parent in zip(contours, parents, strict=True):
        if parent >= 0:
            pieces[parent].append(contour[:, 0])
    return list(pieces.values())


def _without_repeats(ring: np.ndarray) -> np.ndarray:
    return ring[(ring != np.roll(ring, 1, axis=0)).any(1)]


def joined(rings: list[np.ndarray]) -> np.ndarray:
    """One ring that visits all the others, each by a bridge of no width between their nearest points."""
    whole, *others = rings
    for ring in others:
        distances = np.square(whole[:, None] - ring).sum(2)
        here, there = np.unravel_index(distances.argmin(), distances.shape)
        whole = np.concatenate([whole[: here + 1], ring[there:], ring[: there + 1], whole[here:]])
    return whole
