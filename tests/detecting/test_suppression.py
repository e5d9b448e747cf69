from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from training.detecting.detections import Detections
from training.detecting.suppression import neighbours, reconciled, survivors


def discs(*rows):
    """From rows of x, y, radius and score."""
    x, y, radius, scores = np.array(rows, float).T
    return replace(
        Detections.ellipses(np.column_stack([x - radius, y - radius, x + radius, y + radius])), scores=scores
    )


@given(st.integers(0, 10**6), st.integers(2, 60))
def test_neighbours_are_those_that_trying_every_pair_finds(seed, count):
    rng = np.random.default_rng(seed)
    found = discs(*np.column_stack([rng.uniform(-20, 200, (count, 2)), rng.lognormal(2, 1, count), np.ones(count)]))
    holds = ((found.centers[:, None] > found.boxes[:, :2]) & (found.centers[:, None] < found.boxes[:, 2:])).all(2)
    np.fill_diagonal(holds, False)
    assert sorted(zip(*neighbours(found), strict=True)) == sorted(zip(*np.nonzero(holds), strict=True))


def test_a_repeat_goes_and_a_neighbour_stays():
    found = discs((50, 50, 20, 0.7), (52, 50, 21, 0.9), (80, 50, 20, 0.6), (50, 50, 5, 0.8))
    assert survivors(found, 0.6).tolist() == [False, True, True, False]
    assert survivors(found, 0.6, nests=np.arange(4)).tolist() == [False, True, True, True]
    assert survivors(found, 0.6, sources=np.zeros(4, int)).all()


def test_colonies_outvote_their_dish_and_one_spot_does_not_outvote_its_ball():
    colonies = [(70 + 20 * index, 100, 6, 0.8) for index in range(4)]
    found = discs((100, 100, 90, 0.95), (400, 100, 90, 0.95), (400, 100, 6, 0.8), *colonies)
    scores = reconciled(found, np.array([-1, -1, 0, 0, 0, 0, 0]))
    assert scores[0] < 0.5 and np.allclose(scores[1:], found.scores[1:])


def test_an_object_that_two_levels_see_goes_to_the_finer():
    assert np.allclose(reconciled(discs((50, 50, 21, 0.9), (50, 50, 20, 0.6)), np.array([-1, 0])), [0, 0.9])
