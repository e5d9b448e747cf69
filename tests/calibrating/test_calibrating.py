import json

import numpy as np
import pytest

import training
from synthgen import Generator, load_recipe, write_dataset
from training.calibrating.logistic import Rows, fit
from training.counter.calibration import load_calibration, sigmoid


def test_the_fit_recovers_a_known_model_and_a_large_set_does_not_drown_a_small_one():
    rng = np.random.default_rng(0)

    def rows(subset, bias):
        cue = rng.normal(3, 2, 4000)
        return Rows(subset, {"bias": np.ones(4000), "cue": cue}, rng.random(4000) < sigmoid(bias + 0.5 * cue))

    fitted = fit([*(rows("many", -1.0) for _ in range(4)), rows("few", -2.5)])
    assert fitted["bias"] + 3 * fitted["cue"] == pytest.approx(0, abs=0.1)  # by pictures alone, it would be 0.2
    assert fit([rows("one", -1.5)]) == pytest.approx({"bias": -1.5, "cue": 0.5}, rel=0.12)


def test_the_shipped_calibration_has_at_most_forty_numbers():
    assert 10 < load_calibration().size <= 40


def test_the_command_stores_a_calibration_that_counts(cli, refused, table, tmp_path):
    sets = []
    for seed in range(3):
        recipe = load_recipe(overrides=["size=128", "objects.scale=0.18", "layout.count=10", "objects.kinds=2"])
        write_dataset(Generator(recipe, seed=seed), tmp_path / f"set{seed}", 2, workers=1)
        sets.append(f"synthgen=set{seed}")
    assert "three or more" in refused("repeats", "calibrate", sets[0], "--out", "w.safetensors")

    report = json.loads(cli("repeats", "calibrate", *sets, "--out", "w.safetensors").out)
    assert list(report["left_out"]) == ["set0", "set1", "set2", "mixed_sizes", "slender", "inshape"]
    assert min(report["left_out"][f"set{seed}"]["f1"] for seed in range(3)) > 0.7
    assert load_calibration("w.safetensors") != load_calibration()
    assert training.count(table.image, table.discs[:3], weights="w.safetensors").total == 12
    assert "already exists" in refused("repeats", "calibrate", *sets, "--out", "w.safetensors")
