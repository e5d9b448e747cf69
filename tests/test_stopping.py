"""Every command that writes a folder, stopped at random points.

A copy of the folder from just before one of the command's changes to the file system is what a kill there would leave.
"""

import os
import random
import shutil
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import torch
from files import put, visible
from PIL import Image

import training
from synthgen.common import swaps
from training.cutting import finding, folder
from training.evaluation import counting, job
from training.learning import loop
from training.networks import checkpoints
from training.teaching import teach
from training.teaching.judging import Mistakes
from training.teaching.outcome import KindOutcome

THEIRS = {
    "backup-202401.tar": b"mine",
    "prototypes/2024-sketch.png": b"mine",
    "objects/group-1/9.png": b"mine",
    "images/train/mine.jpg": b"mine",
    "fits/mine/scene.json": b"mine",
    "b.png.mask.png": b"mine",
}
# Each command, and what sets the old result apart from the new.
COMMANDS = {
    "generate": ("synthgen inshape --size 32 --shard-size 1 --workers 1", "--n 3 --split val", "--n 2 --seed 1"),
    "export": ("synthgen export data", "--format coco", "--format yolo-seg"),
    "count": ("repeats count", "a.png", "photos --pixel-size 2"),
    "fit": ("repeats fit", "a.png", "photos/c.png"),
    "edit": ("repeats edit fit --out edited.png --overwrite", "--move 3,0", "--remove"),
    "evaluate": ("repeats eval --dataset synthgen --root data", "--limit 3", "--limit 2"),
    "train": ("repeats train detector --data data", "--set detector.crop=64", "--set detector.crop=96"),
    "cut": ("repeats cut", "a.png", "photos"),
    "teach": ("repeats teach data", "--seed 1", "--seed 2 --z max"),
    "job": ("repeats --inshape data --coco-repeat data --counter-mix data", "", "--set detector.crop=96"),
}
_watchers = []


def _audit(event, arguments):
    opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if _watchers and (opens_to_write or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir")):
        watcher = _watchers.pop()  # so that it does not see its own changes
        try:
            if str(arguments[0]).removeprefix(f"{Path.cwd()}{os.sep}").startswith("out"):
                watcher()
        finally:
            _watchers.append(watcher)


sys.addaudithook(_audit)


@contextmanager
def before_each_change(watcher):
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.clear()


@pytest.fixture
def quick_models(monkeypatch, tmp_path, table):
    """The models' work is done once and remembered, or replaced: only what is written is under test."""
    for name, rows in (("a.png", 130), ("photos/c.png", 70), ("photos/d.png", 190)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(table.image[:rows, :130]).save(tmp_path / name)
    count = cache(lambda path: real_count(training.Counter(), path))
    real_count, real_fit = training.Counter.__call__, training.fit
    fit = cache(lambda path: real_fit(path, method="average"))
    fit(Path(tmp_path, "a.png")).save(tmp_path / "fit")
    fit(Path(tmp_path, "photos/c.png"))

    def evaluate(examples, exemplars, observe, **options):
        rows = [observe(example, count(tmp_path / "a.png")) or {"image": example.name} for example in examples]
        return {"images": len(rows), "rows": rows}

    def train(kind, config, datasets, folder, start=None):
        final, state = (folder / name for name in loop.weights_names(kind))
        header = {"config": config, "step": 1, "seconds": 0, "waiting": 0, "curve": [{"step": 1, "loss": 1}]}
        if not final.exists():
            checkpoints.save(state, "training state", {"w": torch.zeros(2)}, header)
            checkpoints.save(final, kind, {"w": torch.ones(2)}, header)
        state.unlink(missing_ok=True)
        return header

    def find_objects(photo):
        logits = np.pad(np.ones((64, 64), np.float32), 32, constant_values=-1)
        return [finding.Found(np.array([10, 10]), 40, logits, np.array([20, 20, 40, 40]), quality=1)]

    def learn(model, calibration, labelled, earlier, steps, rng):
        return earlier, [KindOutcome("kind", 1, Mistakes(), None, Mistakes(), is_tuned=False)]

    monkeypatch.setattr(folder, "load_segmenter", lambda: None)
    monkeypatch.setattr(folder, "find_objects", find_objects)
    monkeypatch.setattr(teach, "_learn", learn)
    monkeypatch.setattr(training.Counter, "__call__", lambda self, path: count(tmp_path / path))
    monkeypatch.setattr(training, "fit", lambda path, *boxes, **options: fit(tmp_path / path), raising=False)
    monkeypatch.setattr(counting, "evaluate_counter", evaluate)
    for kind in job.TRAINERS:
        monkeypatch.setitem(job.TRAINERS, kind, lambda *arguments, kind=kind: train(kind, *arguments))
    monkeypatch.setattr(job.WholeJob, "_evaluate", lambda *arguments: None)
    monkeypatch.setattr(job.time, "monotonic", lambda: 0.0)
    monkeypatch.setattr(job.Report, "html", lambda self, results: f"<title>synthgen run</title>{results['config']}")


@pytest.mark.parametrize("name", COMMANDS)
def test_a_stop_leaves_the_old_result_or_the_new_and_the_same_command_ends_the_work(cli, quick_models, tmp_path, name):
    cli("synthgen", "inshape", "--n", 3, "--size", 32, "--out", "data")
    common, old_options, new_options = COMMANDS[name]
    destination, out = ["--save" if name == "edit" else "--out", "out"], tmp_path / "out"
    command = [*common.split(), *new_options.split(), *destination, "--overwrite"]
    cli(*common.split(), *old_options.split(), *destination)
    put(out, THEIRS)
    old, stops = visible(out), []
    with before_each_change(lambda: stops.append(shutil.copytree(out, tmp_path / f"stop-{len(stops)}"))):
        cli(*command)
    new = visible(out)
    assert new != old and new.items() >= THEIRS.items() and len(stops) > 10

    def restore(stop):
        shutil.rmtree(out)
        shutil.copytree(stop, out)

    def press_ctrl_c():
        if next(changes) == chosen:
            raise KeyboardInterrupt

    draws = random.Random(0)
    for stop in draws.sample(stops, min(len(stops), 25)):
        restore(stop)
        swaps.settle(out)
        assert visible(out) in (old, new), stop
    for stop in draws.sample(stops, 3):
        restore(stop)
        cli(*command)
        assert visible(out) == new, stop
    for chosen in draws.sample(range(len(stops)), 3):
        restore(stops[0])
        changes = iter(range(10**6))
        with before_each_change(press_ctrl_c):
            cli(*command, status=130)
        assert visible(out) in (old, new), chosen


@pytest.mark.parametrize("name", ["generate", "count", "fit", "export"])
def test_a_first_run_that_is_killed_ends_as_an_unbroken_one(cli, quick_models, tmp_path, name):
    cli("synthgen", "inshape", "--n", 3, "--size", 32, "--out", "data")
    common, _, options = COMMANDS[name]
    command, out, stops = [*common.split(), *options.split(), "--out", "out"], tmp_path / "out", []
    out.mkdir()
    with before_each_change(lambda: stops.append(shutil.copytree(out, tmp_path / f"stop-{len(stops)}"))):
        cli(*command)
    whole = visible(out)
    for stop in random.Random(0).sample(stops, 6):
        shutil.rmtree(out)
        shutil.copytree(stop, out)
        outcome = cli(*command, status=None)
        # A fit or an export that was all but in place is completed, and then is a result that must not be replaced.
        assert outcome.status == 0 or (name in ("fit", "export") and "already holds files" in outcome.err)
        assert visible(out) == whole, stop
