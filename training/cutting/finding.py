"""Finding each object on a photo's ground, and its outline."""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from training.cutting.closeups import GRID, Closeup, Outline, box_iou, main_pieces, shared, union, widened
from training.cutting.holes import with_clean_holes
from training.cutting.saliency import saliency
from training.cutting.wholes import whole_objects

_SALIENT, _CLEAR = 0.5, 0.6  # saliency that marks a patch as an object's, and that a whole object must reach
_LEAST_POINTS, _MOST_POINTS = 6, 96  # tried on one salient region
_MOST_BOXES, _ROUNDS = 4, 3  # likewise
_SURER_THAN_A_SHADOW = 0.93  # the quality that a dark, plain part needs; less lets in shadows, more loses black parts
SURE = 0.85  # quality; a lower bar doubts fewer good outlines, and fewer bad ones
_LEAST_EDGE = 1.6  # along an outline, over the ground's own; less keeps faint objects, and patches of bare ground
_CLOSE_ENOUGH = 0.5  # an object that spans this share of a closeup needs no closer one, which doubles the cost
_LIKE_GROUND = 12  # levels within which a colour is the ground's, lit or shaded


@dataclass(frozen=True)
class Found:
    """One object. Its outline is known on a coarse grid over a square of the photo."""

    corner: np.ndarray  # x, y of the square, in pixels
    side: int
    logits: np.ndarray  # (128, 128) float32, above 0 inside
    box: np.ndarray  # x0, y0, x1, y1 in pixels
    quality: float  # the expected IoU of the outline


def find_objects(photo: np.ndarray) -> list[Found]:
    """The objects on the ground of an (H, W, 3) uint8 photo, those cut off by its edge included."""
    salient = saliency(photo)
    found: list[Found] = []
    for box, region in _regions(salient, *photo.shape[:2]):
        closeup = Closeup(photo, box)
        patch = GRID * max(photo.shape[:2]) / max(salient.shape) / closeup.side
        cells = closeup.sample(region) > 0.5
        for mask in whole_objects(closeup, _candidates(closeup, cells, closeup.sample(salient), patch)):
            if not any(box_iou(closeup.box_of(mask), other.box) > 0.7 for other in found):
                closely = _seen_closely(closeup, mask)
                if closely.quality > SURE or not _is_bare_ground(closeup, mask, cells):
                    found.append(closely)
    return found


def _is_bare_ground(closeup: Closeup, mask: np.ndarray, region: np.ndarray) -> bool:
    """Saliency spreads past an object, and the segmenter sometimes outlines a patch of table or of shadow there."""
    return bool(closeup.distance_from(~region)[mask].mean() < _LIKE_GROUND / 3)


def _regions(salient: np.ndarray, height: int, width: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each connected salient region's box in the photo's pixels, and its float32 mask on the grid of `salient`."""
    patch = np.array([width, height]) / salient.shape[::-1]
    count, regions, stats, _ = cv2.connectedComponentsWithStats((salient > _SALIENT).view(np.uint8), connectivity=4)
    for number in np.argsort(-stats[1:count, 4], kind="stable") + 1:
        region = regions == number
        if region.sum() >= 2 and salient[region].max() >= _CLEAR:
            left, top, columns, rows = stats[number, :4]
            yield np.array([left, top, left + columns, top + rows]) * np.tile(patch, 2), region.astype(np.float32)


def _candidates(closeup: Closeup, region: np.ndarray, salient: np.ndarray, patch: float) -> list[np.ndarray]:
    """The masks in a salient region that may be objects, their parts or groups of them.

    `region` and `salient` are on the closeup's grid, and `patch` is the side of a cell of the saliency map on it.
    """
    distance = closeup.distance_from(~region)
    ground_level = np.median(closeup.colors[~region].mean(1))
    is_dark_ground = (distance < _LIKE_GROUND) & (closeup.colors.mean(2) < 0.8 * ground_level)
    steepness = cv2.morphologyEx(cv2.blur(closeup.colors, (3, 3)), cv2.MORPH_GRADIENT, np.ones((3, 3))).max(2)
    outlines: list[Outline] = []
    masks: list[np.ndarray] = []
    unexplained = region
    # The first points go to the most striking object. Those that are more like the ground have their turn after it.
    for _ in range(_ROUNDS):
        points = min(_LEAST_POINTS + int(unexplained.sum() / patch**2) // 5, _MOST_POINTS)
        for outline in _salient_outlines(closeup, _unlike_ground(distance, unexplained), salient, points):
            rim = widened(outline.mask, 1) & widened(~outline.mask, 1)
            if steepness[rim].mean() > _LEAST_EDGE * steepness[~region].mean():
                outlines.append(outline)
        masks = _distinct(outlines, is_dark_ground)
        unexplained = unexplained & (salient > _CLEAR + 0.05) & ~widened(union(masks), round(patch))
        if unexplained.sum() < patch**2:
            break
    return masks


def _salient_outlines(closeup: Closeup, likely: np.ndarray, salient: np.ndarray, points: int) -> list[Outline]:
    def is_salient(outline: Outline) -> bool:
        return outline.is_enclosed and salient[outline.mask].mean() > _CLEAR

    at_points = [*filter(is_salient, closeup.at_cells(_spread(np.argwhere(likely)[:, ::-1], points)))]
    # A point tends to give a part. The whole comes from a box, and even a ragged outline gives a good box.
    rough = [main_pieces(likely), *sorted((outline.mask for outline in at_points), key=np.count_nonzero, reverse=True)]
    boxes: list[np.ndarray] = []
    for box in map(closeup.box_of, rough):
        if len(boxes) < _MOST_BOXES and all(box_iou(box, other) < 0.8 for other in boxes):
            boxes.append(box)
    return [outline for outline in [*at_points, *filter(is_salient, closeup.in_boxes(boxes))] if outline.is_sharp]


def _distinct(outlines: list[Outline], is_dark_ground: np.ndarray) -> list[np.ndarray]:
    """Of outlines that are nearly the same, the surest; and none that only adds a shadow to surer ones."""
    masks: list[np.ndarray] = []
    for _, mask, quality in sorted(outlines, key=lambda outline: -outline.quality):
        if any(shared(mask, other) > 0.8 * max(mask.sum(), other.sum()) for other in masks):
            continue
        covered = union(masks)
        added = mask & ~widened(covered, 1)
        is_beside = added.any() and shared(widened(mask, 2), covered)
        if not (is_beside and quality < _SURER_THAN_A_SHADOW and is_dark_ground[added].mean() > 0.85):
            masks.append(mask)
    return masks


def _unlike_ground(distance: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The cells of a region that are most likely on an object, since saliency spreads well past it."""
    oddness = cv2.GaussianBlur(np.log1p(distance), (0, 0), 1.5)
    _, is_odd = cv2.threshold((40 * oddness[region]).astype(np.uint8), 0, 1, cv2.THRESH_OTSU)
    odd = region.copy()
    odd[region] = is_odd.ravel() == is_odd.max()
    return odd


def _spread(points: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the points, each in the middle of its share of them."""
    taken = [int(np.linalg.norm(points - points.mean(0), axis=1).argmin())]
    distances = np.full(len(points), np.inf)
    for _ in range(min(count, len(points)) - 1):
        distances = np.minimum(distances, np.linalg.norm(points - points[taken[-1]], axis=1))
        taken.append(int(distances.argmax()))
    owners = np.linalg.norm(points[:, None] - points[taken], axis=2).argmin(1)
    shares = [points[owners == index] for index in range(len(taken))]
    return np.array([share[np.linalg.norm(share - share.mean(0), axis=1).argmin()] for share in shares])


def _seen_closely(wide: Closeup, mask: np.ndarray) -> Found:
    """The object that a rough mask covers. If the segmenter finds no better outline, it stands, with quality 0."""
    rough = wide.box_of(mask)
    closeup = Closeup(wide.photo, rough) if (rough[2:] - rough[:2]).max() < _CLOSE_ENOUGH * wide.side else wide
    sharp = [outline for outline in closeup.in_boxes([rough]) if outline.is_sharp]
    fitting = [outline for outline in sharp if box_iou(closeup.box_of(outline.mask), rough) > 0.6]
    if not fitting:
        return Found(wide.corner, wide.side, mask - np.float32(0.5), rough, 0.0)
    best = max(fitting, key=lambda outline: outline.quality)
    return Found(closeup.corner, closeup.side, with_clean_holes(closeup, best), closeup.box_of(best.mask), best.quality)
