"""Count repeated objects, and take a picture apart into prototypes and instances. See docs/count.md and docs/fit.md."""

import importlib
from typing import TYPE_CHECKING, Any

from synthgen.common.errors import require_extra

if TYPE_CHECKING:
    from training.counter.counting import Counter, count
    from training.counter.result import Count
    from training.fitting.methods import fit
    from training.learning.detection_dataset import DetectionDataset, collate
    from training.measuring.measurements import Measurements, measure
    from training.project.project import Project
    from training.scene.scene import Scene, load_scene
    from training.teaching.teach import teach

__all__ = [
    "Count",
    "Counter",
    "DetectionDataset",
    "Measurements",
    "Project",
    "Scene",
    "collate",
    "count",
    "fit",
    "load_scene",
    "measure",
    "teach",
]
_HOMES = {
    "Count": "training.counter.result",
    "Counter": "training.counter.counting",
    "DetectionDataset": "training.learning.detection_dataset",
    "Measurements": "training.measuring.measurements",
    "Project": "training.project.project",
    "Scene": "training.scene.scene",
    "collate": "training.learning.detection_dataset",
    "count": "training.counter.counting",
    "fit": "training.fitting.methods",
    "load_scene": "training.scene.scene",
    "measure": "training.measuring.measurements",
    "teach": "training.teaching.teach",
}


def require_torch() -> None:
    require_extra("train", "torch", "timm", "safetensors", "sklearn")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that --help does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'training' has no attribute {name!r}")
    require_torch()
    return getattr(importlib.import_module(_HOMES[name]), name)
