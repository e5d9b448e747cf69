"""`training.fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch

from synthgen.common.errors import InputError, Keyword
from synthgen.common.rasters.profiles import to_srgb
from synthgen.common.reading import Photo
from training.common.inputs import Exemplars, Picture, Plane, as_photo, named_boxes
from training.config import CropsConfig
from training.counter.counting import count
from training.counter.grouping import DEFAULT_GRANULARITY
from training.counter.result import Count
from training.fitting.average import fit_average
from training.fitting.crops import fit_crops
from training.fitting.fast import fit_fast
from training.networks import checkpoints
from training.networks.seeding import seeded
from training.scene.elements import Elements
from training.scene.scene import Scene, assemble

Method = Literal["fast", "crops", "average"]
_STAND_INS = 3  # detections that serve as exemplars where there are none; FSC-147 has as many


def fit(
    image: Picture,
    exemplars: Exemplars = None,
    method: Method = "fast",
    *,
    granularity: float = DEFAULT_GRANULARITY,
    channel: int | None = None,
    z: Plane = None,
    weights: str | Path | None = None,
    crops: CropsConfig | None = None,
    progress: bool = False,
) -> Scene:
    """Take a picture apart into prototypes and instances; an empty scene if nothing repeats. See docs/fit.md.

    `exemplars` are boxes, x0, y0, x1, y1 in pixels, or a dict of them by kind.
    """
    if method not in get_args(Method):
        raise InputError(Keyword("method"), f" {method!r}: choose fast, crops or average")
    photo = as_photo(image, channel, z)
    pixels = to_srgb(*photo)
    boxes = named_boxes(exemplars, pixels)
    if method == "crops" and len(boxes) > 1:
        raise InputError(
            Keyword("method"), " crops: models one kind of object; give boxes of one kind, or choose the method fast"
        )
    config, points = crops or CropsConfig(), np.zeros((0, 2))
    # The paper's own setting, a scale from exemplars and no locations, owes nothing to a counter.
    if method != "crops" or config.location_loss or not boxes:
        with seeded():  # the first call builds the detector
            found = count(pixels, boxes, granularity=granularity, weights=weights_for(weights, "detector"))
        if method != "crops" or not found.total:
            return fit_counted(found, method, photo)
        stand_ins, points = _most_prominent(found)
        boxes = boxes or stand_ins
    [(name, shown)] = boxes.items()
    with torch.enable_grad():
        prototype, elements = fit_crops(photo.pixels, shown, points, config, weights_for(weights, "decoder"), progress)
    return replace(assemble(photo.pixels, [name], [prototype], elements), profile=photo.profile)


def _most_prominent(found: Count) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Of the first group that has objects: its surest boxes, under its name, and all its (N, 2) centres."""
    objects = found.detections
    first = objects.kinds.min()
    members = np.flatnonzero(objects.kinds == first)
    surest = members[np.argsort(-objects.scores[members], kind="stable")[:_STAND_INS]]
    return {list(found.counts)[first]: objects.boxes[surest]}, objects.centers[members]


@torch.enable_grad()
def fit_counted(found: Count, method: Method = "fast", photo: Photo | None = None) -> Scene:
    """The scene of objects that are already counted. `photo` is `found.image` in its own colours, if not sRGB."""
    pixels, profile = photo or Photo(found.image)
    if not found.total:
        return replace(assemble(pixels, [], [], Elements.at(torch.zeros(0, 2), torch.zeros(0, 2, 2))), profile=profile)
    fit_objects = fit_average if method == "average" else fit_fast
    prototypes, elements = fit_objects(pixels, found)
    names = [name for name, number in found.counts.items() if number]
    return replace(assemble(pixels, names, prototypes, elements, seen=found.labels > 0), profile=profile)


def weights_for(weights: str | Path | None, kind: str) -> str | Path | None:
    """`weights`, unless it holds only the other model: then None, for the shipped one of this `kind`."""
    if weights is None:
        return None
    other = "decoder" if kind == "detector" else "detector"
    path = checkpoints.locate(weights, kind)
    if Path(weights).is_dir():
        only_other = not path.exists() and checkpoints.locate(weights, other).exists()
    else:
        only_other = checkpoints.read_header(path).get("kind") == other
    return None if only_other else weights
