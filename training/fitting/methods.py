"""`training.fit`."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch

from synthgen.common.errors import InputError
from training.common.inputs import Exemplars, Picture, as_rgb, named_boxes
from training.config import CropsConfig
from training.counter.counting import count
from training.counter.grouping import DEFAULT_GRANULARITY
from training.counter.result import Count
from training.fitting.average import fit_average
from training.fitting.crops import fit_crops
from training.fitting.fast import fit_fast
from training.networks import checkpoints
from training.scene.elements import Elements
from training.scene.scene import Scene, assemble

Method = Literal["fast", "crops", "average"]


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
    if method not in ("fast", "crops", "average"):
        raise InputError(f"method {method!r}: choose fast, crops or average")
    pixels = as_rgb(image, channel)
    boxes = named_boxes(exemplars, pixels)
    if method == "crops" and len(boxes) > 1:
        raise InputError("--method crops models one kind of object; give boxes of one kind, or use --method fast")
    config, points = crops or CropsConfig(), np.zeros((0, 2))
    # The paper's own setting, a scale from exemplars and no locations, owes nothing to a counter.
    if method != "crops" or config.location_loss or not boxes:
        found = count(pixels, boxes, granularity=granularity, weights=weights_for(weights, "detector"))
        if method != "crops" or not found.total:
            return fit_counted(found, method)
        first = found.detections[found.detections.kinds == 0]
        # With no exemplar, the surest detections of the most prominent group stand in.
        boxes, points = boxes or {found.names[0]: np.array(first.boxes[:3])}, first.centers
    [(name, shown)] = boxes.items()
    with torch.enable_grad():
        prototype, elements = fit_crops(pixels, shown, points, config, weights_for(weights, "decoder"), progress)
    return assemble(pixels, [name], [prototype], elements)


@torch.enable_grad()
def fit_counted(found: Count, method: Method = "fast") -> Scene:
    """The scene of objects that are already counted."""
    if not found.total:
        return assemble(found.image, [], [], Elements.at(torch.zeros(0, 2), torch.zeros(0, 2, 2)))
    prototypes, elements = (fit_average if method == "average" else fit_fast)(found.image, found)
    names = [name for name, number in found.counts.items() if number]
    return assemble(found.image, names, prototypes, elements, seen=found.labels > 0)


def weights_for(weights: str | Path | None, kind: str) -> str | Path | None:
    """`weights`, unless it holds only the other model: then this one is the shipped one."""
    if weights is None:
        return None
    other = "decoder" if kind == "detector" else "detector"
    mine = checkpoints.locate(weights, kind)
    if Path(weights).is_dir():
        return None if not mine.exists() and checkpoints.locate(weights, other).exists() else weights
    return None if checkpoints.read_header(mine).get("kind") == other else weights
