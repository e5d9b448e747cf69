from dataclasses import replace

import numpy as np
import pytest

from training.counter import crowding
from training.counter.calibration import load_calibration
from training.detecting.detections import Detections


@pytest.fixture
def row():
    """Nine discs, and then an oval that is as long as two."""
    boxes = np.array([[30 * n, 0, 30 * n + 20, 20] for n in range(9)] + [[300, 0, 340, 20]], float)
    return Detections.ellipses(boxes)


def test_a_heavy_weak_detection_is_cut_across_its_length(row):
    found = replace(row, masses=np.array([1.0] * 9 + [1.5]))
    parts = crowding.parts_of(found, np.array([0.85] * 9 + [0.7]), load_calibration())
    assert parts.tolist() == [1] * 9 + [2]
    assert np.abs(np.sort(crowding.split(found, parts).centers[9:, 0]) - [311, 329]).max() < 2


def test_a_detection_that_is_only_large_stays_whole(row):
    assert crowding.parts_of(row, np.full(10, 0.85), load_calibration()).tolist() == [1] * 10
