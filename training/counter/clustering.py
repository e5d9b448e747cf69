"""SIMCO as published: detect every object, and cluster the embeddings. Mask R-CNN can count in no other way."""

from dataclasses import replace

import numpy as np

from training.counter.candidates import Candidates
from training.counter.grouping import KIND_GAP, cluster, seeded_kinds
from training.detecting.detections import Detections
from training.detecting.finder import Finder, Prompt
from training.detecting.suppression import SAME_OBJECT, reconciled, survivors

_LIKELY = 0.5


def objects_at(finder: Finder, zoom: float) -> Detections:
    """Every object down to a low score, once each, whatever its kind."""
    (seen,) = finder.proposals(zoom)
    found = replace(seen.found, scores=reconciled(seen.found, seen.levels), looks=seen.found.looks[:, :0])
    return found[survivors(found, SAME_OBJECT, seen.levels)]


def clustered(found: Detections) -> Candidates:
    """The clusters of likely objects that repeat are the kinds."""
    likely = found[found.scores > _LIKELY]
    if not len(likely):
        return Candidates.of(likely, [])
    clusters = cluster(likely.embeddings, KIND_GAP)
    kinds = np.where(np.bincount(clusters)[clusters] > 1, clusters, -1)
    return _of_nearest(found, likely, kinds, [None] * (clusters.max() + 1))


def seeded(found: Detections, prompts: list[Prompt], names: list[str]) -> Candidates:
    """The clusters that hold the exemplars of a kind are that kind."""
    likely = found[found.scores > _LIKELY]
    if not len(likely):
        return Candidates.of(likely, list(names))
    seeds = Detections.join([prompt.exemplars.of_kind(kind) for kind, prompt in enumerate(prompts)])
    return _of_nearest(found, likely, seeded_kinds(likely.embeddings, seeds.embeddings, seeds.kinds), list(names))


def _of_nearest(found: Detections, likely: Detections, kinds: np.ndarray, names: list[str | None]) -> Candidates:
    """The `likely` objects with their `kinds`, and each unlikely one with its nearest's. Kind -1 is left out."""
    unlikely = found[found.scores <= _LIKELY]
    sample = np.s_[:: len(likely) // 1000 + 1]  # so that time stays linear
    nearest = kinds[sample][(unlikely.embeddings @ likely.embeddings[sample].T).argmax(1)]
    both = Detections.join([replace(likely, kinds=kinds), replace(unlikely, kinds=nearest)])
    return Candidates.of(both[both.kinds >= 0], names)
