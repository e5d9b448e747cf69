"""Count repeated objects, and take a picture apart into prototypes and instances. See docs/count.md and docs/fit.md."""

import importlib
from typing import TYPE_CHECKING, Any

from synthgen.errors import require_extra

if TYPE_CHECKING:
    from training.counter.counting import Counter, count
    from training.counter.result import Count
    from training.prototype.fitting import fit
    from training.prototype.scene import Scene
    from training.prototype.storage import load_scene

__all__ = ["Count", "Counter", "Scene", "count", "fit", "load_scene"]
_MODULES = "counter.result counter.counting prototype.scene counter.counting prototype.fitting prototype.storage"
_HOMES = dict(zip(__all__, _MODULES.split(), strict=True))


def require_torch() -> None:
    require_extra("train", "torch", "timm", "safetensors", "sklearn")


def __getattr__(name: str) -> Any:
    # Imported on first use, so that --help does not wait for torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'training' has no attribute {name!r}")
    require_torch()
    return getattr(importlib.import_module(f"training.{_HOMES[name]}"), name)
