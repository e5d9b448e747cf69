from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import training
from synthgen import InputError
from training.counter.candidates import Candidates
from training.counter.result import Count, Search
from training.detecting.detections import Detections


@pytest.fixture(scope="module")
def found(table):
    return training.count(table.image)


def middle(box):
    return (box[0] + box[2]) / 2, (box[1] + box[3]) / 2


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 299), st.integers(0, 239)), min_size=1, max_size=6))
def test_each_correction_changes_exactly_one_object(found, steps):
    for is_addition, x, y in steps:
        before, labels = found, found.labels.copy()
        if is_addition or not labels[y, x]:
            found = found.add(x, y, "group 2")
            assert found.counts == before.counts | {"group 2": before.counts["group 2"] + 1}
            assert found.labels[y, x] == found.total and found.by_user[-1]
        else:
            found = found.remove(x, y)
            assert np.array_equal(found.chosen, np.delete(before.chosen, labels[y, x] - 1))
        assert np.array_equal(before.labels, labels)
        assert len(np.unique(found.labels)) - 1 == len(found.boxes) == found.total
    assert found.with_sensitivity(0.5).total == found.regroup(0.9).total == found.total
    assert found.learn().by_user.sum() == found.with_sensitivity(0).total == found.by_user.sum()


def test_objects_added_at_one_pixel_all_keep_some(found, table):
    for _ in range(3):
        found = found.add(*middle(table.discs[0]))
    assert found.counts["group 1"] == 15 and len(np.unique(found.labels)) == 24


def test_a_removed_object_stays_away_and_comes_back_with_its_outline(found, table):
    fewer = found.remove(*middle(table.squares[0]))
    x, y = map(int, middle(table.squares[0]))
    assert not fewer.with_sensitivity(1).labels[y, x] and not fewer.learn().labels[y, x]
    again = fewer.add(x, y)
    assert again.counts == found.counts and np.abs(again.boxes[-1] - table.squares[0]).max() < 3


def test_a_new_name_makes_a_kind_that_outlasts_regrouping(found):
    assert found.add(5, 5, "crumb").regroup(0).counts == {"group 1": 20, "crumb": 1}


def test_a_user_s_object_is_marked_on_the_overlay(found):
    assert tuple(found.add(150, 3).overlay()[3, 150]) == (255, 255, 255)


def test_a_wrong_point_is_named(found):
    with pytest.raises(InputError, match="point 300,5: lies outside"):
        found.add(300, 5)
    with pytest.raises(InputError, match="point 1,1: no counted object"):
        found.remove(1, 1)


def three_sorts(scores):
    """A row of ten discs for each of three looks, with one score a row."""
    corners = np.indices((3, 10)).reshape(2, -1).T[:, ::-1] * 30.0 + 5
    looks = np.repeat(np.eye(3, dtype=np.float32), 10, 0)
    found = replace(Detections.ellipses(np.hstack([corners, corners + 20])), looks=looks, embeddings=looks)
    candidates = Candidates.of(replace(found, scores=np.repeat(scores, 10)), ["seed"])
    return Count.of(np.zeros((90, 300, 3), np.uint8), candidates, Search(20))


def test_learning_spreads_corrections_to_their_like_and_to_nothing_else():
    found = three_sorts([0.9, 0.7, 0.3]).remove(15, 45).add(15, 75)
    assert found.total == 20
    learnt = found.learn()
    assert [len(np.unique(learnt.labels[row])) - 1 for row in (15, 45, 75)] == [10, 0, 10]
    assert np.array_equal(learnt.learn().scores, learnt.scores) and found.total == 20
