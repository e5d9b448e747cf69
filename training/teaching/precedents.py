"""Remembering what a tuned head finds in the crops, and which of it is right."""

import numpy as np

from training.counter.calibration import sigmoid
from training.counter.taught import Precedents, TaughtKind, peak_log_odds
from training.detecting.detections import Detections
from training.networks.detector import CELL
from training.networks.loading import choose_descriptor
from training.teaching.crops import SIDE, TaughtCrop

_LEAST_PEAK = 0.15
_CENTRED = 0.4  # the target's heat at a proposal that is right
_MOST_CROPS, _MOST_OF_A_SORT = 40, 250
_VARIANCE = 12.0  # of the correction to the log-odds, before any precedent is seen
_NEWTON_STEPS = 12


def gather_precedents(kind: TaughtKind, crops: list[TaughtCrop], rng: np.random.Generator) -> Precedents | None:
    """By Gaussian process classification, with the head's own log-odds as the mean."""
    usable = [crop for crop in crops if kind.name in crop.targets]
    rights, wrongs = [], []
    for index in rng.permutation(len(usable))[:_MOST_CROPS]:
        view, targets = usable[index].view, usable[index].targets[kind.name]
        found = view.describe(view.proposals(_LEAST_PEAK, kind.template), choose_descriptor(view.model, None))
        x, y = found.centers.astype(int).clip(0, SIDE - 1).T
        is_right = targets["heat"][y // CELL, x // CELL] > _CENTRED
        rights.append(found[is_right])
        wrongs.append(found[~is_right & targets["known"][y, x] & ~targets["cover"][y, x]])
    right, wrong = Detections.join(rights), Detections.join(wrongs)
    right, wrong = (
        right[rng.permutation(len(right))[:_MOST_OF_A_SORT]],
        wrong[np.argsort(-wrong.scores)[:_MOST_OF_A_SORT]],
    )
    if not len(right) or not len(wrong):
        return None

    found, truth = Detections.join([right, wrong]), np.arange(len(right) + len(wrong)) < len(right)
    keys, mean = Precedents.keys_of(found), peak_log_odds(found.scores)
    covariance = _VARIANCE * Precedents.likeness(keys, keys)
    weights = np.zeros(len(found))
    for _ in range(_NEWTON_STEPS):
        chances = sigmoid(mean + covariance @ weights)
        curvature = (chances * (1 - chances)).clip(0.05)  # the floor keeps a step from overshooting
        weights += np.linalg.solve(np.eye(len(found)) + curvature[:, None] * covariance, truth - chances - weights)
    return Precedents(keys, (_VARIANCE * weights).astype(np.float32))
