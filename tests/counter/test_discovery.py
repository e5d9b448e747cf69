from dataclasses import replace

import numpy as np
import pytest

from training.counter.discovery import _parted
from training.counter.matching import Verified
from training.detecting.detections import Detections
from training.detecting.finder import unit_rows


@pytest.mark.parametrize(
    ("sizes", "noise", "parts"),
    [([10, 10], 0.01, [10, 10]), ([10, 10], 0.08, [20]), ([40, 4], 0.01, [44]), ([20], 0.01, [20])],
)
def test_only_large_tight_clusters_part_a_kind(sizes, noise, parts):
    centers = np.repeat(np.eye(64)[: len(sizes)], sizes, axis=0)
    embeddings = unit_rows(centers + np.random.default_rng(0).normal(0, noise, centers.shape))
    boxes = np.array([[30 * n, 0, 30 * n + 20, 20] for n in range(len(centers))], float)
    kind = Verified(replace(Detections.ellipses(boxes), embeddings=embeddings), np.arange(len(boxes)))
    assert [len(part.found) for part in _parted(kind)] == parts
