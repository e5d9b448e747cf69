"""An object's mask as the polygons and rotated boxes that label formats ask for. Points are (N, 2) x, y in pixels."""

import cv2
import numpy as np

# A rotated box that leaves the picture gives way to the upright one, if that is at most this much larger.
_UPRIGHT_SLACK = 1.25


def edge_rings(mask: np.ndarray, every_corner: bool = False) -> list[list[np.ndarray]]:
    """For each piece of an (H, W) bool mask its outer ring and then its holes', exactly along its pixels' edges.

    With `every_corner`, straight stretches keep a point at each pixel.
    """
    # At twice the resolution, each outermost pixel lies nearest to one corner of the grid.
    doubled = cv2.resize(mask.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    return [[_without_repeats((ring + 1) // 2) for ring in piece] for piece in _pieces(doubled, every_corner)]


def edge_polygons(mask: np.ndarray) -> list[np.ndarray]:
    """One polygon for each piece of an (H, W) bool mask, along its pixels' edges, as pycocotools fills them."""
    return [_joined(piece) for piece in edge_rings(mask)]


def single_edge_polygon(mask: np.ndarray) -> np.ndarray:
    """The `edge_polygons` as one."""
    return _joined(edge_polygons(mask))


def single_polygon(mask: np.ndarray) -> np.ndarray:
    """One polygon through the outermost pixels of all pieces, as OpenCV fills it. It has three points or more."""
    polygon = _joined([_joined(piece) for piece in _pieces(mask.view(np.uint8))])
    return polygon if len(polygon) >= 3 else polygon[[0, -1, -1]]


def _pieces(mask: np.ndarray, every_pixel: bool = False) -> list[list[np.ndarray]]:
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


def _joined(rings: list[np.ndarray]) -> np.ndarray:
    """One ring that visits all the others, each by a bridge of no width between their nearest points."""
    joined, *others = rings
    for ring in sorted(others, key=lambda ring: _nearest(rings[0], ring)):
        _, here, there = _nearest(joined, ring)
        joined = np.concatenate([joined[: here + 1], ring[there:], ring[: there + 1], joined[here:]])
    return joined


def _nearest(first: np.ndarray, second: np.ndarray) -> tuple[float, int, int]:
    """The least distance between two sets of points, and the index of that pair in each."""
    distances, partners = cv2.batchDistance(first.astype(np.float32), second.astype(np.float32), cv2.CV_32F, K=1)
    index = int(distances.argmin())
    return float(distances[index, 0]), index, int(partners[index, 0])


def rotated_box(points: np.ndarray, width: int, height: int) -> np.ndarray:
    """The corners of the smallest rectangle around `points`. Trainers refuse corners outside the picture."""
    rectangle = cv2.minAreaRect(points.astype(np.float32))
    corners, limit = cv2.boxPoints(rectangle).astype(float), np.array([width, height])
    if np.allclose(corners, corners.clip(0, limit), atol=0.01):
        return corners.clip(0, limit)
    (left, top), (right, bottom) = points.min(0), points.max(0)
    if (right - left) * (bottom - top) <= _UPRIGHT_SLACK * np.prod(rectangle[1]):
        return np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)
    # A corner that slides inwards along its long side keeps the box's angle and width.
    first_side_is_long = np.linalg.norm(corners[1] - corners[0]) >= np.linalg.norm(corners[2] - corners[1])
    sides = corners[[1, 0, 3, 2] if first_side_is_long else [3, 2, 1, 0]] - corners
    overshoot = corners.clip(0, limit) - corners
    shares = np.divide(overshoot, sides, out=np.zeros_like(sides), where=sides != 0).max(1, keepdims=True)
    can_slide = shares < 0.5  # else the side runs nearly along the picture's edge
    return (corners + sides * shares * can_slide).clip(0, limit)
