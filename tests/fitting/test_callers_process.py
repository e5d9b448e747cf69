"""What fitting and scoring may not do to the program that calls them."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from training.evaluation import likeness

# In a process of its own, so that every network is built for the first time.
FIT = """
import pickle, random, sys
import numpy as np, torch
import training
from training.config import CropsConfig
from training.evaluation.estimate import estimate_fits

def generators():
    return pickle.dumps((random.getstate(), np.random.get_state(), torch.get_rng_state().numpy(), torch.initial_seed()))

short = CropsConfig(
    steps=(1, 1, 1), batch=1, bank=2, refine_steps=1, most_windows=4, least_presence=0, pretrained=False
)
centers = []
for seed in (1, 2):
    torch.manual_seed(seed)
    before = generators()
    centers.append(training.fit(sys.argv[1], method="crops", crops=short).centers)
    assert generators() == before, "a global generator was changed"
assert len(centers[0]) and np.array_equal(*centers), "the fit depends on the caller's seed"

estimate_fits(short, None)
assert "training.learning" not in sys.modules, "the training loop was imported"
"""


def test_a_fit_leaves_the_global_generators_alone_and_never_imports_the_training_loop(table, tmp_path):
    Image.fromarray(table.image[:130, :130]).save(tmp_path / "a.png")
    outcome = subprocess.run([sys.executable, "-c", FIT, tmp_path / "a.png"], capture_output=True, text=True)
    assert outcome.returncode == 0, outcome.stderr


def test_lpips_loads_no_pickle_and_scores_as_the_package_does_with_its_own(monkeypatch):
    likeness._lpips_vgg.cache_clear()
    monkeypatch.setattr(torch, "load", lambda *arguments, **options: pytest.fail("a pickle was loaded"))
    ramp = np.broadcast_to(np.arange(0, 256, 4, dtype=np.uint8)[:, None, None], (64, 64, 3))
    squares = (np.indices((64, 64)) // 8).sum(0) % 2 == 1
    assert likeness.lpips(ramp, ramp * squares[..., None]) == pytest.approx(0.686753, abs=1e-3)
