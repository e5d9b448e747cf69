"""Choosing between the two detectors, and loading a trained one, once a process."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from synthgen.common.errors import InputError
from training.config import Descriptor, DetectorConfig
from training.networks import checkpoints
from training.networks.detector import Detector
from training.networks.device import device

if TYPE_CHECKING:  # importing torchvision takes longer than most counts
    from training.networks.maskrcnn import MaskRcnn

Model: TypeAlias = "Detector | MaskRcnn"


def build_detector(config: DetectorConfig) -> Model:
    if config.architecture == "centers":
        return Detector(config)
    from training.networks.maskrcnn import MaskRcnn

    return MaskRcnn(config)


def choose_descriptor(model: Model, wanted: Descriptor | None) -> Descriptor:
    """By default the similarity head, where there is one."""
    offered: list[Descriptor] = ["similarity", "classification"]
    if model.similarity is None:
        offered.remove("similarity")
    if wanted and wanted not in offered:
        raise InputError(f"descriptor {wanted!r}: these weights have {' and '.join(offered)} features only")
    return wanted or offered[0]


def load_detector(weights: str | Path | None = None) -> Model:
    path = checkpoints.locate(weights, "detector")
    return _load(path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(2)
def _load(path: Path, modified: int) -> Model:
    model: Model
    if checkpoints.read_header(path):
        tensors, header = checkpoints.load(path, "detector")
        model = build_detector(checkpoints.stored_config(path, header, DetectorConfig))
        checkpoints.restore(model, tensors, path)
    else:
        from training.networks.maskrcnn import from_torchvision

        model = from_torchvision(path)
    return model.to(device()).eval().requires_grad_(False)
