"""Labelled images of repeated objects. docs/load.md shows the calls."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from synthgen.dataset import Dataset
    from synthgen.errors import InputError
    from synthgen.generator import Generator
    from synthgen.recipe import load_recipe
    from synthgen.sample import Sample
    from synthgen.writer import write_dataset

__all__ = ["Dataset", "Generator", "InputError", "Sample", "load_recipe", "write_dataset"]
_HOMES = dict(zip(__all__, ["dataset", "generator", "errors", "sample", "recipe", "writer"], strict=True))


def __getattr__(name: str) -> Any:
    # Imported on first use, so that --help does not wait for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'synthgen' has no attribute {name!r}")
    return getattr(importlib.import_module(f"synthgen.{_HOMES[name]}"), name)
