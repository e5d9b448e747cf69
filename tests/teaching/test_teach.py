import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from cultures import culture, labelled_folder
from files import put, visible

import training
from training.counter.taught import load_taught
from training.labelled.sources import read_labelled
from training.networks.detector import HEAT
from training.networks.loading import load_detector
from training.teaching import teach as teaching
from training.teaching.points import boxes_for

MIXED = {"red": 10, "blue": 7, "stray": 7}


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    root = tmp_path_factory.mktemp("taught")
    return training.teach(labelled_folder(root / "labelled", MIXED, ["red", "blue"]), root / "out", steps=30)


@pytest.fixture
def reds(tmp_path):
    return labelled_folder(tmp_path / "reds", {"red": 12}, ["red"], pictures=1)


def test_it_reports_the_held_out_error(taught):
    assert taught.before.labelled == taught.after.labelled == 8
    assert taught.after.total == 0 and all(kind.is_tuned for kind in taught.kinds)
    stored = json.loads(Path(taught, "teaching.json").read_text())
    assert [(kind["name"], kind["objects"]) for kind in stored["kinds"]] == [("red", 20), ("blue", 14)]


@pytest.mark.parametrize("zoom", [0.5, 1, 3])
def test_it_counts_the_named_kinds_with_no_boxes_at_any_magnification(taught, zoom):
    image, _ = culture(9, {"red": 6, "blue": 9, "stray": 8}, zoom)
    assert training.count(image, weights=taught).counts == {"red": 6, "blue": 9}


@pytest.mark.parametrize("counts", [{"blue": 1}, {"blue": 9}, {}])
def test_a_single_object_counts_and_an_absent_kind_is_zero(taught, counts):
    assert training.count(culture(5, counts)[0], weights=taught).counts == {"red": 0, "blue": counts.get("blue", 0)}


def test_counting_by_boxes_is_as_it_was(taught, table):
    before, after = (training.count(table.image, table.squares[:2], weights=weights) for weights in (None, taught))
    assert before.total >= 8 and np.array_equal(before.labels, after.labels)


def test_teaching_another_kind_keeps_the_earlier_ones(taught, tmp_path):
    strays = labelled_folder(tmp_path / "strays", {"stray": 12, "blue": 6}, ["stray"], pictures=1)
    more = training.teach(strays, tmp_path / "more", weights=taught, steps=4)
    counts = training.count(culture(7, {"blue": 5, "stray": 8})[0], weights=more).counts
    assert counts == {"red": 0, "blue": 5, "stray": 8}
    old, new = ({kind.name: kind for kind in load_taught(one).kinds}["red"].template for one in (taught, more))
    assert torch.equal(old.adapter, new.adapter) and torch.equal(old.detector.out.weight, new.detector.out.weight)


def test_tuning_that_does_worse_is_not_kept(cli, reds, monkeypatch):
    def blinded(*arguments, tune=teaching.tune):
        kinds = tune(*arguments)
        kinds[0].template.detector.out.bias[HEAT] = -50
        return kinds

    monkeypatch.setattr(teaching, "tune", blinded)
    said = cli("repeats", "teach", reds, "--out", "out", "--steps", 1).out
    assert "Tuning did worse (3 missed and 0 false), so it keeps the starting network" in said
    assert training.count(culture(3, {"red": 9})[0], weights="out").counts == {"red": 9}


def test_a_kind_that_harms_another_is_not_kept_either(taught):
    starting = {kind.name: kind for kind in load_taught(taught).kinds}
    fine, bad = teaching.Mistakes(5, 1, 0), teaching.Mistakes(5, 2, 0)

    def judge(kinds):
        return {"red": fine, "blue": fine if kinds[0] is starting["red"] else bad}

    before = judge(list(starting.values()))
    kept, first, after = teaching._no_worse(judge, starting, before, [replace(kind) for kind in starting.values()])
    assert all(kept[name] is starting[name] for name in starting) and first["blue"] == bad and after == before


def test_scattered_labels_teach_no_background(cli, reds):
    notes = json.loads((reds / "annotations.json").read_text())
    (reds / "annotations.json").write_text(json.dumps(notes | {"annotations": notes["annotations"][:4]}))
    (reds / "partial.txt").write_text("*")
    assert "nothing was tuned" in cli("repeats", "teach", reds, "--out", "out").out
    assert training.count(reds / "images/0.png", weights="out").counts == {"red": 12}


def test_points_get_the_size_of_their_objects(tmp_path):
    source = labelled_folder(tmp_path / "dots", {"red": 9}, ["red"], pictures=1, as_points=True)
    (boxes,) = boxes_for(load_detector(), read_labelled([source]).pictures)
    assert boxes[:, 2:] - boxes[:, :2] == pytest.approx(np.full((9, 2), 31), rel=0.15)
    outcome = training.teach(source, tmp_path / "out", steps=2)
    assert training.count(culture(3, {"red": 14})[0], weights=outcome).counts == {"red": 14}


def test_a_stop_or_a_refusal_loses_nothing(cli, refused, reds, monkeypatch):
    command = "repeats", "teach", reds, "--out", "out", "--steps", 1
    cli(*command)
    put("out", {"notes.txt": b"mine"})
    old = visible("out")
    assert "already holds files" in refused(*command)
    assert "is an input" in refused(*command, "--overwrite", "--weights", "out")
    assert "nowhere: no such folder" in refused(*command, "nowhere", "--overwrite")

    def interrupted(*arguments, save=teaching.save_taught):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(teaching, "save_taught", interrupted)
        cli(*command, "--overwrite", "--seed", 1, status=130)
    assert visible("out") == old
    cli(*command, "--overwrite")
    assert visible("out") == old  # the same seed gives the same weights
