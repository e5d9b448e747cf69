"""Deciding the places inside an object where the segmenter wavers: a hole if the ground shows, and otherwise solid."""

import numpy as np

from training.cutting.closeups import Closeup, Outline, pieces_of, touches_border, union, widened

_WAVERING = 0.4  # of the object's usual logit
_IN_A_HOLE = 1, 0.85, 0.7, 0.55  # how much darker the ground may be there; more would take in dark parts of the object
_LIKE_GROUND = 10  # levels
_SMALLEST_HOLE = 0.03  # of the object's area. A smaller one, which a reflection could mimic, must be seen as open


def with_clean_holes(closeup: Closeup, outline: Outline) -> np.ndarray:
    """The outline's logits, without specks inside or outside it."""
    logits = np.where((outline.logits > 0) & ~outline.mask, -outline.logits, outline.logits)
    sure = _WAVERING * float(np.median(logits[outline.mask]))
    unsure = pieces_of(logits < sure)
    ground = union([piece for piece in unsure if touches_border(piece)]) & ~widened(outline.mask, 3)
    if not ground.any():
        return logits
    distance = closeup.distance_from(ground, _IN_A_HOLE)
    for piece in (piece for piece in unsure if not touches_border(piece)):
        inside, around = np.median(distance[piece]), np.median(distance[widened(piece, 4) & ~piece])
        shows_ground = inside < _LIKE_GROUND and around > 2 * inside + 4
        is_large = piece.sum() > _SMALLEST_HOLE * outline.mask.sum()
        if np.mean(logits[piece] < 0) > 0.6 or (shows_ground and is_large):
            # Its rim stays where the segmenter put it, unless the colour there is the ground's too.
            is_open = ~widened(~piece, 2) | (piece & shows_ground & (distance < (inside + around) / 2))
            logits[is_open] = np.minimum(logits[is_open], -sure)
        else:
            logits[piece] = sure
    return logits
