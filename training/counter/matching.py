"""Checking what the detector finds for exemplars against the exemplars' embeddings."""

from dataclasses import replace

import numpy as np

from training.counter.detections import Detections
from training.counter.grouping import cluster

_NEAR_ENOUGH = 0.15  # a kind this much further than the nearest may still claim an object
_DOUBT = 0.1


def _gaps(found: Detections, exemplars: np.ndarray) -> np.ndarray:
    """The distance from each object to the nearest of (E, D) embeddings."""
    return np.sqrt((2 - 2 * (found.embeddings @ exemplars.T).max(1)).clip(0))


def without_strangers(found: Detections, exemplars: np.ndarray) -> Detections:
    """Drop the clusters apart from the exemplars', unless their scores make up for the distance."""
    if not len(found):
        return found
    own, groups = np.split(cluster(np.vstack([exemplars, found.embeddings])), [len(exemplars)])
    gaps, kept = _gaps(found, exemplars), np.ones(len(found), bool)
    usual = np.median(found.scores[gaps.argsort()[: max(3, len(found) // 5)]])
    for group in np.setdiff1d(groups, own):
        members = groups == group
        kept[members] = found.scores[members].mean() / usual > np.median(gaps[members]) + _DOUBT
    return found[kept]


def settle_kinds(found: Detections, exemplars: list[np.ndarray]) -> Detections:
    """Give an object that several kinds claim to the one whose exemplars it is most like."""
    if len(exemplars) < 2 or not len(found):
        return found
    gaps = np.stack([_gaps(found, embeddings) for embeddings in exemplars], 1)
    excess = gaps[np.arange(len(found)), found.kinds] - gaps.min(1)
    found, excess = replace(found, origins=found.kinds)[excess < _NEAR_ENOUGH], excess[excess < _NEAR_ENOUGH]
    return found.distinct(across_origins=True, rank=found.scores - 2 * excess)
