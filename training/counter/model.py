"""Choosing between the two detectors, and loading a trained one, once a process."""

from functools import lru_cache
from pathlib import Path

import msgspec
import numpy as np

from synthgen.errors import InputError
from training import checkpoints
from training.config import DetectorConfig
from training.counter.centers import CenterView
from training.counter.maskrcnn import MaskRcnn, RcnnView, from_torchvision
from training.counter.network import Detector
from training.counter.view import Descriptor, View, Window
from training.device import device

Model = Detector | MaskRcnn


def build_detector(config: DetectorConfig) -> Model:
    return MaskRcnn(config) if config.architecture == "mask-rcnn" else Detector(config)


def make_view(model: Model, image: np.ndarray, zoom: float, window: Window | None = None) -> View:
    return (RcnnView if isinstance(model, MaskRcnn) else CenterView)(model, image, zoom, window)


def choose_descriptor(model: Model, wanted: Descriptor | None) -> Descriptor:
    """By default the similarity head, where there is one."""
    offered: list[Descriptor] = ["similarity", "classification"]
    if isinstance(model, MaskRcnn) and model.similarity is None:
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
        model = build_detector(msgspec.convert(header["config"], DetectorConfig))
        checkpoints.restore(model, tensors, path)
    else:
        model = from_torchvision(path)
    return model.to(device()).eval().requires_grad_(False)
