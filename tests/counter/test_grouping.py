import numpy as np

from training.counter.grouping import regrouped, seeded_kinds


def unit_vectors(middles, each, spread):
    points = np.repeat(middles, each, 0) + np.random.default_rng(0).normal(0, spread, (sum(each), len(middles[0])))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def test_granularity_goes_from_coarse_to_fine_and_keeps_a_rare_kind():
    points = unit_vectors([[1, 0, 0], [1, 0.2, 0], [0.8, 0, 0.6]], [9000, 1000, 3], 0.004)
    kinds = np.repeat([4, 7], [10_000, 3])
    sizes = [sorted(np.bincount(regrouped(points, kinds, granularity))) for granularity in (0, 0.5, 1)]
    assert sizes == [[10_003], [3, 10_000], [3, 1000, 9000]]


def test_the_preference_rises_until_the_seeds_part():
    points = unit_vectors([[1, 0, 0], [1, 0.4, 0], [0, 0, 1]], [10, 10, 10], 0.01)
    assert seeded_kinds(points, points[[0, 10]], np.array([0, 1])).tolist() == [0] * 10 + [1] * 10 + [-1] * 10
