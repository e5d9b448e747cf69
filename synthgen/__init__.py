"""Labelled images of repeated objects. docs/load.md shows the calls."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from synthgen.common.errors import InputError
    from synthgen.plan.recipe import load_recipe
    from synthgen.render.sample import Sample
    from synthgen.shards.dataset import Dataset
    from synthgen.shards.generator import Generator
    from synthgen.shards.writer import write_dataset

__all__ = ["Dataset", "Generator", "InputError", "Sample", "load_recipe", "write_dataset"]
_HOMES = {
    "Dataset": "synthgen.shards.dataset",
    "Generator": "synthgen.shards.generator",
    "InputError": "synthgen.common.errors",
    "Sample": "synthgen.render.sample",
    "load_recipe": "synthgen.plan.recipe",
    "write_dataset": "synthgen.shards.writer",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that --help does not wait for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'synthgen' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
