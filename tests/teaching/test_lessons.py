"""What is held out, and what the head is told about the rest."""

from dataclasses import replace

import numpy as np
import pytest
from cultures import labelled_folder

from training.labelled.sources import read_labelled
from training.networks.loading import load_detector
from training.teaching.crops import make_crops
from training.teaching.examples import show_kinds
from training.teaching.lessons import Lesson, with_held_out, with_magnifications


def lessons_of(*sources):
    return [Lesson(picture, picture.boxes) for picture in read_labelled(sources).pictures]


def crops_of(lessons, names):
    model, rng = load_detector(), np.random.default_rng(0)
    return list(make_crops(model, lessons, show_kinds(model, lessons, names, 1, rng), 1, 4, rng))


@pytest.mark.parametrize(("pictures", "held"), [(1, [4]), (3, [4, 4, 4]), (8, [16, 16])])
def test_a_quarter_is_held_out(tmp_path, pictures, held):
    lessons = lessons_of(labelled_folder(tmp_path, {"red": 16}, ["red"], pictures))
    lessons = with_held_out(lessons, np.random.default_rng(0))
    assert [lesson.is_held.sum() for lesson in lessons if lesson.held] == pytest.approx(held, abs=1)


def test_the_only_object_of_a_kind_is_never_held_out(tmp_path):
    (lesson,) = lessons_of(labelled_folder(tmp_path, {"red": 15, "blue": 1}, ["red", "blue"], 1))
    for lone in range(16):
        picture = replace(lesson.picture, kinds=["blue" if index == lone else "red" for index in range(16)])
        (split,) = with_held_out([replace(lesson, picture=picture)], np.random.default_rng(0))
        assert split.is_held.any() and not split.is_held[lone]


def test_magnification_is_taken_out_of_sizes(tmp_path):
    first, second = lessons_of(labelled_folder(tmp_path, {"red": 5}, ["red"]))
    lessons = with_magnifications([first, replace(second, boxes=4 * second.boxes)], ["red"])
    assert [lesson.magnification for lesson in lessons] == pytest.approx([0.5, 2])


@pytest.mark.parametrize("reason", ["held out", "not complete"])
def test_nothing_is_learnt_from_such_a_part(tmp_path, reason):
    (lesson,) = lessons_of(labelled_folder(tmp_path, {"red": 25}, ["red"], 1))
    everything = crops_of([lesson], ["red"])
    if reason == "held out":
        lesson = replace(lesson, held=(50, 0, 250, 250))
    else:
        left = lesson.picture.points[:, 0] < 50
        picture = replace(
            lesson.picture,
            kinds=["red"] * 5,
            points=lesson.picture.points[left],
            boxes=lesson.boxes[left],
            has_mask=np.zeros(5, bool),
            complete=lambda: np.tile(np.arange(250) < 50, (250, 1)),
        )
        lesson = Lesson(picture, picture.boxes)
    assert max(crop.targets["red"]["density"].sum() for crop in everything) > 8
    for crop in crops_of([lesson], ["red"]):
        targets = crop.targets["red"]
        assert 0 < targets["density"].sum() < 5.01
        assert targets["known"].mean() < 0.5 < targets["ignored"].mean()


def test_a_source_says_nothing_of_kinds_that_it_does_not_label(tmp_path):
    sources = [labelled_folder(tmp_path / kind, {"red": 8, "blue": 8}, [kind], 1) for kind in ("red", "blue")]
    assert {tuple(crop.targets) for crop in crops_of(lessons_of(*sources), ["red", "blue"])} == {("red",), ("blue",)}
