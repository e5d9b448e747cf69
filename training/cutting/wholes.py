"""Telling whole objects from their parts and from groups, all of which the segmenter outlines alike."""

import cv2
import numpy as np
from scipy import ndimage

from training.cutting.closeups import GRID, Closeup, pieces_of, shared, union, widened

_SURE = 0.85  # the quality that it takes to join two pieces
_WIDEST_NECK = 0.6  # of their thickness, at which two things still count as touching and not as joined
_LOOK_TOLERANCE = 0.4, 0.3, 60, 60, 60  # within which touching things are separate objects; see `_look`


def whole_objects(closeup: Closeup, masks: list[np.ndarray]) -> list[np.ndarray]:
    """Whatever is connected is one object, unless it is made up of several that are alike."""
    masks = sorted(masks, key=np.count_nonzero, reverse=True)
    separate: list[np.ndarray] = []
    joined: list[np.ndarray] = []
    for piece in pieces_of(union(masks)):
        if members := _alike_members(piece, masks, closeup.colors):
            separate += members
            continue
        for index, other in enumerate(joined):
            if (whole := _as_one(closeup, piece, other)) is not None:
                joined[index] = whole
                break
        else:
            joined.append(piece)
    return separate + joined


def _as_one(closeup: Closeup, first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    """The object of which two masks are parts, if what lies between them joins them."""
    if not shared(widened(first, GRID // 8), second):
        return None
    for outline in closeup.in_boxes([closeup.box_of(first | second)]):
        if outline.is_sharp and outline.quality > _SURE:
            whole = pieces_of(outline.mask)[0]
            holds_both = all(shared(whole, part) > 0.8 * part.sum() for part in (first, second))
            is_alike = (np.abs(_look(first, closeup.colors) - _look(second, closeup.colors)) < _LOOK_TOLERANCE).all()
            if holds_both and not (is_alike and _only_touch([first, second], whole)):
                return whole
    return None


def _alike_members(piece: np.ndarray, masks: list[np.ndarray], colors: np.ndarray) -> list[np.ndarray]:
    """Two or more masks of one look that together make up the piece, or none."""
    inner = [mask for mask in masks if 0.9 * mask.sum() < shared(mask, piece) < 0.7 * piece.sum()]
    looks = [_look(mask, colors) for mask in inner]
    best: list[np.ndarray] = []
    for typical in looks:
        members: list[np.ndarray] = []
        for mask, look in zip(inner, looks, strict=True):
            is_alike = (np.abs(look - typical) < _LOOK_TOLERANCE).all()
            if is_alike and all(shared(mask, other) < 0.15 * mask.sum() for other in members):
                members.append(mask)
        if len(members) > max(len(best), 1) and union(members).sum() > 0.8 * piece.sum():
            best = members
    return best if best and _only_touch(best, piece) else []


def _only_touch(members: list[np.ndarray], whole: np.ndarray) -> bool:
    """Separate things meet at a point. A head and a shank that happen to be alike meet along their whole width."""
    depths = [_depth(member) for member in members]
    thickness = min(depth.max() for depth in depths)
    _, cores = cv2.connectedComponents((_depth(whole, members) > _WIDEST_NECK * thickness).view(np.uint8))
    return len({cores.flat[depth.argmax()] for depth in depths}) > 0.7 * len(members)


def _depth(mask: np.ndarray, members: list[np.ndarray] | None = None) -> np.ndarray:
    """How far inside a mask each cell lies, when its holes, or those of its `members`, are filled."""
    filled = union([mask, *map(ndimage.binary_fill_holes, members or [mask])])
    return cv2.distanceTransform(filled.view(np.uint8), cv2.DIST_L2, 5)


def _look(mask: np.ndarray, colors: np.ndarray) -> np.ndarray:
    """The logarithms of a mask's length and slenderness, and its mean colour."""
    width, length = np.sort(cv2.minAreaRect(cv2.findNonZero(mask.view(np.uint8)))[1]) + 1
    return np.array([np.log(length), np.log(length / width), *colors[mask].mean(0)])
