"""An object's own pixels with a soft edge, and its photo without it."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from synthgen.common.drawing import shrink_to
from training.cutting.finding import Found
from training.retouching.matting import unmix
from training.retouching.quilting import continue_ground
from training.retouching.windows import Window, distance_to

_EDGE = 0.6  # cells of the segmenter's grid, on either side of its outline, within which colour places the edge
_LONGEST_BACKGROUND = 2048  # pixels; larger ones would only slow the generator
_SHADOW_REACH = 1.4  # of an object's thickness, erased around it: more takes all its shadow, less spares the ground
_MOST_REACH = 0.09  # of the photo's side, so that a large object leaves ground to copy from


class Piece(NamedTuple):
    window: Window  # in the photo
    rgba: np.ndarray  # (h, w, 4) uint8; the colours hold none of the ground's, also where they are transparent


def lift(photo: np.ndarray, found: Found) -> Piece:
    """One object of an (H, W, 3) uint8 photo, at the photo's resolution."""
    left, top = found.corner.tolist()
    square = Window(left, top, left + found.side, top + found.side)
    window = square & Window.of(photo)
    mask = window.cut(cv2.resize(found.logits, square.shape, interpolation=cv2.INTER_CUBIC), square) > 0
    edge = max(_EDGE * found.side / len(found.logits), 1.5)
    colors, alpha = unmix(photo[window.slices].astype(np.float32), mask, np.zeros_like(mask), edge)
    rgba = np.dstack([colors, 255 * alpha]).round().astype(np.uint8)
    tight = Window.around(rgba[..., 3] > 0).grown(2)
    return Piece(tight.shifted(window.left, window.top), tight.cut(rgba))


def emptied(photo: np.ndarray, pieces: list[Piece]) -> np.ndarray:
    """The photo with new ground where the pieces and their shadows were."""
    small = shrink_to(photo, _LONGEST_BACKGROUND)
    zoom = max(small.shape[:2]) / max(photo.shape[:2])
    hole = np.zeros(small.shape[:2], bool)
    for piece in pieces:
        window = piece.window.mapped(np.diag([zoom, zoom, 1]))
        solid = cv2.resize(piece.rgba[..., 3], window.shape[::-1], interpolation=cv2.INTER_AREA) > 0
        thickness = 2 * float(distance_to(~np.pad(solid, 1)).max())
        reach = math.ceil(min(_SHADOW_REACH * thickness, _MOST_REACH * max(small.shape))) + 2
        around = window.grown(reach) & Window.of(small)
        hole[around.slices] |= distance_to(around.cut(solid, window)) <= reach
    return continue_ground(small, hole, np.zeros_like(hole))
