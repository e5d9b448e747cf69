"""`training.fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch

from synthgen.common.errors import InputError, Keyword
from synthgen.common.rasters.profiles import to_srgb
from synthgen.common.reading import Photo
from training.common.inputs import Exemplars, Picture, Plane, as_photo
from training.config import CropsConfig
from training.counter.counting import count
from training.counter.grouping import DEFAULT_GRANULARITY
from training.counter.result import Count
from training.detecting.clicks import exemplar_boxes
from training.fitting.average import fit_average
from training.fitting.fast import fit_fast
from training.fitting.objects import MaskPictures, Objects
from training.fitting.paper.crops import fit_crops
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
    found: Count | None = None,
    masks: MaskPictures | None = None,
    rough: bool = False,
    granularity: float = DEFAULT_GRANULARITY,
    channel: int | None = None,
    z: Plane = None,
    weights: str | Path | None = None,
    crops: CropsConfig | None = None,
    progress: bool = False,
) -> Scene:
    """Take a picture apart into prototypes and instances; an empty scene if nothing repeats. See docs/fit.md.

    `exemplars` are boxes, x0, y0, x1, y1 in pixels, or a dict of them by kind. In their place, the objects may be
    given: as `found`, a count of this picture, or as `masks`, a label picture or a dict of them by kind.
    Edits keep to the masks' outlines, unless those are `rough`.
    """
    if method not in get_args(Method):
        raise InputError(Keyword("method"), f" {method!r}: choose fast, crops or average")
    photo = as_photo(image, channel, z)
    pixels = to_srgb(*photo)
    with seeded():  # a click builds the detector
        boxes = exemplar_boxes(exemplars, pixels, weights_for(weights, "detector"))
    if given := [name for name, value in (("found", found), ("masks", masks)) if value is not None]:
        if boxes or len(given) > 1:
            raise InputError(Keyword(given[-1]), ": says where the objects are, so give nothing else that does")
        if method == "crops":
            raise InputError(Keyword("method"), " crops: finds the objects itself, and takes no ", Keyword(given[0]))
    if rough and masks is None:
        raise InputError(Keyword("rough"), ": needs ", Keyword("masks"))
    if masks is not None:
        objects = Objects.masked(masks, pixels)
        scene = _fit_objects(photo, objects, method, revise=False)
        return replace(scene, photo_masks=objects.labels, exact_masks=not rough)
    if found is not None:
        if found.labels.shape != pixels.shape[:2]:
            raise InputError(Keyword("found"), ": is the count of a picture of another size")
        return _fit_objects(photo, Objects.counted(found), method, revise=False)
    if method == "crops" and len(boxes) > 1:
        raise InputError(
            Keyword("method"), " crops: models one kind of object; give boxes of one kind, or choose the method fast"
        )

    config, located = crops or CropsConfig(), None
    # The paper's own setting, a scale from exemplars and no locations, owes nothing to a counter.
    if method != "crops" or config.location_loss or not boxes:
        with seeded():  # the first call builds the detector
            found = count(pixels, boxes, granularity=granularity, weights=weights_for(weights, "detector"))
        if method != "crops" or not found.total:
            return _fit_objects(photo, Objects.counted(found), method, revise=True)
        located = Objects.counted(found).first_kind()
        boxes = boxes or {located.names[0]: located.boxes[np.argsort(-located.scores, kind="stable")[:_STAND_INS]]}
    [(name, shown)] = boxes.items()
    with torch.enable_grad():
        prototype, elements = fit_crops(photo.pixels, shown, located, config, weights_for(weights, "decoder"), progress)
    return assemble(photo, [name], [prototype], elements)


@torch.enable_grad()
def _fit_objects(photo: Photo, objects: Objects, method: Method, revise: bool) -> Scene:
    """Unless it may `revise` them, the fit has exactly these objects, and instance `i` is object `i`."""
    if not len(objects):
        return assemble(photo, [], [], Elements.at(torch.zeros(0, 2), torch.zeros(0, 2, 2)))
    if method == "average":
        prototypes, elements, labels = fit_average(photo.pixels, objects)
    else:
        prototypes, elements, labels = fit_fast(photo.pixels, objects, revise)
    return assemble(photo, objects.names, prototypes, elements, objects.labels > 0, None if revise else labels - 1)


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
