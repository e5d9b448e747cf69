"""Each loss against a value worked out by hand or by a plain loop."""

import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from training.config import CropsConfig
from training.fitting.paper.losses import exemplar_loss, location_loss, reconstruction_loss, ssim
from training.learning.detector_targets import bumps
from training.learning.detector_training import box_loss, density_loss, heat_loss
from training.learning.triplet import batch_all_triplet


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8))
def test_triplet_loss_equals_a_loop_over_all_triplets(groups):
    points = np.random.default_rng(len(groups)).normal(size=(len(groups), 3))
    types = [group % 3 for group in groups]  # groups 0 and 3 are one type, seen in two images
    excesses = [
        math.dist(points[a], points[p]) - math.dist(points[a], points[n]) + 0.5
        for a, p, n in itertools.permutations(range(len(groups)), 3)
        if groups[a] == groups[p] and types[a] != types[n]
    ]
    violations = [excess for excess in excesses if excess > 0] or [0]
    loss = batch_all_triplet(torch.tensor(points), torch.tensor(groups), torch.tensor(types), 0.5)
    assert loss.item() == pytest.approx(np.mean(violations), abs=1e-6)


def test_heat_loss():
    heat, doubtful = torch.tensor([[[1.0, 0, 0]]]), torch.tensor([[[False, False, True]]])
    # At probability 1/2 each of the two judged cells has cross-entropy ln 2 and error 1/2.
    assert heat_loss(torch.zeros(1, 1, 3), heat, doubtful).item() == pytest.approx(math.log(2) / math.sqrt(500 * 101))


def test_density_loss():
    true = torch.full((1, 6, 6), 0.1)
    assert density_loss(true.log(), true).item() == pytest.approx(0, abs=1e-6)
    # Predicting double costs mass * (1 - ln 2): a mass of 3.6 in single cells, and 0.9 in the one window's stride.
    expected = (0.5 * 3.6 + 3 * 0.9) * (1 - math.log(2)) / math.sqrt(30 * 11.6)
    assert density_loss((2 * true).log(), true).item() == pytest.approx(expected, rel=1e-3)


def test_box_loss():
    geometry = torch.tensor([0.1, -0.2, 0.3, 0.4, 0.05, 0.05, 2.0]).view(1, 1, 1, 7)
    expected = ((2 * 0.3 + 0.1) / 2 + 0.7) * 0.5
    assert box_loss(torch.zeros(1, 24, 1, 1), geometry, torch.full((1, 1, 1), 0.5)).item() == pytest.approx(expected)


def test_each_target_bump_peaks_at_its_object_and_has_unit_mass():
    centers, precision = np.array([[22.0, 42.0], [90.0, 90.0], [60, 20]]), np.tile(np.eye(2) / 25, (3, 1, 1))
    heat, nearest, density = bumps(centers, precision, np.array([True, True, False]), 32)
    assert (heat[10, 5], nearest[10, 5], heat[5, 15]) == (1, 1, 0)
    assert heat[10, 6] == pytest.approx(math.exp(-16 / 50)) and density.sum() == pytest.approx(2, abs=0.01)


def test_ssim_and_the_reconstruction_loss_equal_a_loop_over_windows():
    first, second = np.random.default_rng(0).random((2, 3, 12, 16))
    values = []
    for channel, top, left in itertools.product(range(3), (0, 4), (0, 4, 8)):
        x, y = (picture[channel, top : top + 8, left : left + 8].ravel() for picture in (first, second))
        light = (2 * x.mean() * y.mean() + 1e-4) / (x.mean() ** 2 + y.mean() ** 2 + 1e-4)
        values.append(light * (2 * np.cov(x, y, bias=True)[0, 1] + 9e-4) / (x.var() + y.var() + 9e-4))
    pair = torch.tensor(first)[None], torch.tensor(second)[None]
    assert ssim(*pair).item() == pytest.approx(np.mean(values))
    expected = ((first - second) ** 2).mean() / 2 + 0.01 * (1 - np.mean(values))
    assert reconstruction_loss(*pair).item() == pytest.approx(expected)
    error = np.abs(first - second)
    expected = np.where(error < 0.2, error**2 / 2, 0.2 * (error - 0.1)).mean() + 0.5 * (1 - np.mean(values))
    assert reconstruction_loss(*pair, CropsConfig(huber_threshold=0.2, ssim_weight=0.5)).item() == pytest.approx(
        expected
    )


def test_location_loss_matches_one_to_one():
    centers = torch.tensor([[[0.0, 0], [0.3, 0], [1, 1]]])
    # Both points are nearest to the second centre; the best matching moves 0.2 and 0.1.
    loss = location_loss(centers, torch.tensor([[2.0, 2, -2]]), [torch.tensor([[0.2, 0], [0.4, 0]])])
    assert loss.item() == pytest.approx(2 * 0.15 + math.log(1 + math.exp(-2)))


def test_exemplar_loss_looks_only_inside_the_box():
    target = torch.ones(1, 3, 8, 8)
    target[..., 2:4, 1:5] = 0.4
    loss = exemplar_loss(torch.zeros_like(target), target, torch.tensor([[1.0, 2, 5, 4]]), torch.zeros(1))
    assert loss.item() == pytest.approx(0.4**2 / 2 + 0.01 * math.log(2))
