"""Choosing the size of the things to count, when no exemplar gives it."""

import math

import numpy as np

from training.counter.calibration import Coefficients, Cues, log_odds, logit, sigmoid
from training.detecting.detections import Detections
from training.detecting.suppression import claimed_share
from training.detecting.survey import Level

_LIKE_SIZE = 1.8
_BEST = 8  # so many objects show how sure a level is
_LEAST_CLEAR_SIZE = 12  # pixels across; what is smaller is more often grain or noise
_LEAST_CHANCE, _MOST_OTHERS = 0.1, 2


def like_sizes(sizes: np.ndarray | float, size: float) -> np.ndarray:
    """Whether sizes are too near to be called different scales."""
    return np.abs(np.log(sizes / size)) < math.log(_LIKE_SIZE)


def rank_levels(levels: list[Level], coefficients: Coefficients) -> list[Level]:
    """The one whose size is the likeliest, then other likely ones of clearly different sizes."""
    if not levels:
        return []
    chances = sigmoid(log_odds(size_cues(levels), coefficients))
    ranked: list[Level] = []
    for index in np.argsort(-chances, kind="stable"):
        is_new = not any(like_sizes(level.size, levels[index].size) for level in ranked)
        if not ranked or (is_new and chances[index] > _LEAST_CHANCE):
            ranked.append(levels[index])
    return ranked


def other_sizes(levels: list[Level], counted: Detections) -> tuple[float, ...]:
    """Of the first two levels that saw other things than the `counted` objects, as a user would type them."""
    sizes = []
    for level in levels:
        seen = level.found[like_sizes(level.found.sizes, level.size)]
        surest = seen[np.argsort(-seen.scores)[:_BEST]]
        if claimed_share(surest, counted[like_sizes(counted.sizes, level.size)]) < 0.5:
            sizes.append(float(f"{level.size:.3g}"))
    return tuple(sizes[:_MOST_OTHERS])


def size_cues(levels: list[Level]) -> Cues:
    sizes = np.array([level.size for level in levels])
    scores = [level.found.scores[like_sizes(level.found.sizes, level.size)] for level in levels]
    sureness = np.array([logit(np.sort(np.append(part, [0.2] * _BEST))[-_BEST:]).mean() for part in scores])
    larger = sizes > _LIKE_SIZE * sizes[:, None]
    return {
        "bias": np.ones(len(levels)),
        "clarity": np.array([np.average(part, weights=part) for part in scores]),
        "sureness": sureness - sureness.max(),
        "sureness_of_larger": np.where(larger, sureness, -0.5).max(1).clip(-0.5),  # these would be their parts
        "tininess": np.log(_LEAST_CLEAR_SIZE / sizes).clip(0),
    }
