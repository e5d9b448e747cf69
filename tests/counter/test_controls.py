"""Granularity, sensitivity, size, alternatives and doubt."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

import training
from synthgen import InputError


@pytest.fixture(scope="module")
def coins():
    return training.count(data.coins())


@pytest.fixture(scope="module")
def dice():
    """Nine dice of five pips each."""
    image = np.full((450, 450, 3), (40, 90, 60), np.uint8)
    for x, y in (np.indices((3, 3)).reshape(2, -1).T * 145 + 80).tolist():
        cv2.rectangle(image, (x - 52, y - 52), (x + 52, y + 52), (235, 230, 220), -1)
        for across, down in ((0, 0), (-30, -30), (30, -30), (-30, 30), (30, 30)):
            cv2.circle(image, (x + across, y + down), 11, (150, 20, 20), -1, cv2.LINE_AA)
    return cv2.GaussianBlur(image, (0, 0), 0.8)


def test_granularity_only_regroups(coins):
    results = [coins.regroup(granularity) for granularity in (0, 0.5, 0.8, 1)]
    groups = [len(found.counts) for found in results]
    assert [found.total for found in results] == [24] * 4
    assert groups == sorted(groups) and groups[0] == 1 and groups[-1] > 3


def test_regrouping_keeps_named_kinds(table):
    found = training.count(table.image, {"berry": table.discs[:1], "tile": table.squares[:1]})
    assert found.regroup(0).counts == found.regroup(1).counts == {"berry": 12, "tile": 8}


def test_sensitivity_trades_misses_for_false_hits():
    found = training.count(data.gravel()[:200, :200], size=21, sensitivity=0.8)
    results = [found.with_sensitivity(value) for value in (0, 0.5, 0.8, 0.95)]
    centers = [set(map(tuple, result.detections.centers.tolist())) for result in results]
    assert not centers[0] and centers[1] < centers[2] < centers[3] and results[2].total == found.total


def test_size_chooses_between_wholes_and_parts(dice):
    assert [training.count(dice, size=size).total for size in (115, 22)] == [9, 45]


def test_the_other_scale_is_offered_with_the_size_that_gives_it(cli, dice, tmp_path):
    found = training.count(dice)
    assert sorted([found.total, *(other.total for other in found.alternatives)]) == [9, 45]
    Image.fromarray(dice).save(tmp_path / "a.png")
    size = cli("repeats", "count", "a.png").err.split("--size ")[1].strip()
    assert json.loads(cli("repeats", "count", "a.png", "--size", size, "--json").out)["total"] == 54 - found.total


def test_a_plain_count_has_no_doubt_and_no_alternative(table):
    found = training.count(table.image)
    assert (found.doubt, found.alternatives) == (None, [])


def test_a_zero_says_why_and_what_to_try(cli, tmp_path):
    Image.new("RGB", (90, 90), "grey").save(tmp_path / "a.png")
    assert "doubtful: nothing was seen to repeat; if something does, mark" in cli("repeats", "count", "a.png").err


def test_size_carries_exemplars_to_another_magnification(table):
    larger = cv2.resize(table.image, None, fx=3, fy=3, interpolation=cv2.INTER_CUBIC)
    assert training.count(larger, table.discs[:2], exemplar_image=table.image, size=105).total == 12


@pytest.mark.parametrize("keyword", ["granularity", "sensitivity", "size"])
def test_a_python_caller_reads_keywords_and_not_flags(table, keyword):
    with pytest.raises(InputError, match=f"^{keyword} -1"):
        training.count(table.image, **{keyword: -1})
