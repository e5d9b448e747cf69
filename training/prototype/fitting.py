"""`training.fit`."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch

from synthgen.errors import InputError
from training import checkpoints
from training.config import CropsConfig
from training.counter.counting import count
from training.counter.grouping import DEFAULT_GRANULARITY
from training.inputs import Exemplars, Picture, as_rgb, named_boxes
from training.prototype.elements import Elements
from training.prototype.fast import fit_fast
from training.prototype.scene import Scene, assemble

Method = Literal["fast", "crops"]


def fit(
    image: Picture,
    exemplars: Exemplars = None,
    method: Method = "fast",
    *,
    granularity: float = DEFAULT_GRANULARITY,
    channel: int | None = None,
    weights: str | Path | None = None,
    crops: CropsConfig | None = None,
    progress: bool = False,
) -> Scene:
    """Take a picture apart into prototypes and instances; an empty scene if nothing repeats. See docs/fit.md."""
    if method not in ("fast", "crops"):
        raise InputError(f"method {method!r}: choose fast or crops")
    pixels = as_rgb(image, channel)
    boxes = named_boxes(exemplars, pixels)
    if method == "crops" and len(boxes) > 1:
        raise InputError("--method crops models one kind of object; give boxes of one kind, or use --method fast")
    found = count(pixels, boxes, granularity=granularity, weights=_holding(weights, "detector"))
    if not found.total:
        return assemble(pixels, [], [], Elements.at(torch.zeros(0, 2), torch.zeros(0, 2, 2)))
    with torch.enable_grad():
        if method == "fast":
            names = [name for name, number in found.counts.items() if number]
            return assemble(pixels, names, *fit_fast(pixels, found), seen=found.labels > 0)
        from training.prototype.crops import fit_crops

        first = found.detections[found.detections.kinds == 0]
        # With no exemplar, the surest detections of the most prominent group stand in.
        shown = next(iter(boxes.values()), np.array(first.boxes[:3]))
        prototype, elements = fit_crops(pixels, shown, first.centers, crops or CropsConfig(), _holding(weights, "decoder"), progress)
        return assemble(pixels, found.names[:1], [prototype], elements)


def _holding(weights: str | Path | None, kind: str) -> str | Path | None:
    """`weights`, unless it holds only the other model: then this one is the shipped one."""
    if weights is None:
        return None
    other = "decoder" if kind == "detector" else "detector"
    mine = checkpoints.locate(weights, kind)
    if Path(weights).is_dir():
        return None if not mine.exists() and checkpoints.locate(weights, other).exists() else weights
    return None if checkpoints.read_header(mine).get("kind") == other else weights
