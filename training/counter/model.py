"""Loading a trained detector, once a process."""

from functools import lru_cache
from pathlib import Path

import msgspec

from training import checkpoints
from training.config import DetectorConfig
from training.counter.network import Detector
from training.device import device


def load_detector(weights: str | Path | None = None) -> Detector:
    path = checkpoints.locate(weights, "detector")
    return _load(path, path.stat().st_mtime_ns if path.exists() else 0)


@lru_cache(2)
def _load(path: Path, modified: int) -> Detector:
    tensors, header = checkpoints.load(path, "detector")
    model = Detector(msgspec.convert(header["config"], DetectorConfig))
    checkpoints.restore(model, tensors, path)
    return model.to(device()).eval().requires_grad_(False)
