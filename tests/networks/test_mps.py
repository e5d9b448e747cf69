"""What would fail on Apple's GPUs, found on the CPU: float64, and operators that torch has no MPS kernel for."""

import re
import traceback
from functools import cache
from pathlib import Path

import pytest
import torch
import torchgen
import yaml
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import training
from training.config import CropsConfig
from training.networks.device import _FIRST_TORCH_FOR_MPS

SOURCE = Path(training.__file__).parent
CAST_ON_THE_CPU = re.compile(r"torch\.(as_)?tensor\(.*dtype=torch\.float32")  # the device never sees that array
# Torch picks the first only for CPU tensors. The second is torchvision's, which has MPS kernels for these.
NOT_IN_TORCHS_TABLE = "_for_cpu", "torchvision::nms", "torchvision::roi_align", "torchvision::_roi_align_backward"


@cache
def operators():
    """Torch's own table of its operators and their kernels, by name."""
    table = Path(torchgen.__file__).parent / "packaged" / "ATen" / "native" / "native_functions.yaml"
    return {entry["func"].partition("(")[0]: entry for entry in yaml.load(table.read_bytes(), yaml.CSafeLoader)}


@cache
def runs_on_mps(name):
    if torch.__version__ < _FIRST_TORCH_FOR_MPS:  # it is then never chosen
        return True
    if name.startswith(("profiler::", "prim::")) or name.endswith(NOT_IN_TORCHS_TABLE):
        return True
    entry = operators().get(name.removeprefix("aten::"))
    if entry is None:
        return False
    if any("MPS" in keys.split(", ") or "Composite" in keys for keys in entry.get("dispatch", ())):
        return True
    if "structured_delegate" in entry:
        return runs_on_mps(entry["structured_delegate"])
    return "dispatch" not in entry  # it is then written in terms of others


class LikeMps(TorchDispatchMode):
    """Collects each fault with the line of ours that made it. Work that is always `on_cpu` may use any operator."""

    def __init__(self, on_cpu=False):
        super().__init__()
        self.on_cpu, self.faults, self.calls = on_cpu, set(), 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **(kwargs or {}))
        self.calls += 1
        if any(isinstance(leaf, torch.Tensor) and leaf.dtype == torch.float64 for leaf in tree_leaves((args, result))):
            self._note("float64")
        if not self.on_cpu and not runs_on_mps(operator.name()):
            self._note(operator.name())
        return result

    def _note(self, fault):
        ours = [frame for frame in traceback.extract_stack() if Path(frame.filename).is_relative_to(SOURCE)]
        if not ours:
            self.faults.add(fault)
        elif not (fault == "float64" and CAST_ON_THE_CPU.search(ours[-1].line)):
            self.faults.add(f"{fault} at {ours[-1].filename}:{ours[-1].lineno}")


def test_the_check_sees_both_kinds_of_fault():
    with LikeMps() as mode:
        torch.ones(2).numpy().sum(), torch.ones(2).exp()
        assert not mode.faults
        torch.as_tensor(torch.ones(2).numpy().astype(float)).float()
        torch.ones(2).to_mkldnn()
    assert mode.faults == {"float64"} | ({"aten::to_mkldnn"} if torch.__version__ >= _FIRST_TORCH_FOR_MPS else set())


def test_the_fast_fit_and_edits_use_no_float64(table, tmp_path, monkeypatch):
    monkeypatch.setattr("training.fitting.fast._STEPS", (2, 2, 2))
    with LikeMps(on_cpu=True) as mode:
        training.fit(table.image, {"disc": table.discs[:1], "square": table.squares[:1]}).save(tmp_path / "fit")
        scene = training.load_scene(tmp_path / "fit").swap("disc", "square").duplicate(5.5, 5).move(1.5, 2)
        scene.rotate(30).scale(0.8).set_appearance(0.2).recolor((9.5, 99, 199)).remove([0]).edited_photo()
    assert mode.faults == set() and mode.calls > 1000


@pytest.mark.parametrize("locations", [True, False])
def test_fitting_by_crops(table, locations):
    losses = {"location_loss": locations, "exemplar_loss": True}
    short = CropsConfig(steps=(1, 1, 1), batch=2, bank=2, refine_steps=1, most_windows=4, least_presence=0.1, **losses)
    with LikeMps() as mode:
        scene = training.fit(table.image, table.discs, "crops", crops=short)
    assert mode.faults == set() and len(scene)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("decoder", ["input_size=64", "bank=4"]),
        ("detector", ["crop=64"]),
        ("detector", ["crop=64", "architecture=mask-rcnn", "embedded_boxes=detected", "schedule.optimizer=sgd"]),
    ],
    ids=["decoder", "detector", "mask-rcnn"],
)
def test_training(cli, shards, kind, settings):
    options = [f"--set={kind}.{setting}" for setting in [*settings, "schedule.batch=2", "schedule.steps=1"]]
    with LikeMps() as mode:
        cli("repeats", "train", kind, "--data", shards, *options, "--out", "run")
    assert mode.faults == set() and mode.calls > 1000
