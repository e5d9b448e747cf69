"""One photo on the page: its objects, the user's corrections, and what was erased."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from synthgen.common.drawing import group_colors
from synthgen.common.errors import InputError
from synthgen.common.label_maps import measure
from synthgen.common.rasters.profiles import to_srgb
from training.counter.detections import PATCH, PATCH_REACH, Detections
from training.counter.finding import Finder
from training.counter.grouping import DEFAULT_GRANULARITY
from training.counter.result import Count
from training.networks.loading import Model
from training.retouching.parts import erase

_PICKED = "picked kind"


class Workspace:
    """An object's `origins` entry is its id here, which lasts through regrouping."""

    def __init__(self, model: Model, name: str, image: np.ndarray, profile: bytes | None = None) -> None:
        """`image` is (H, W, 3) uint8 in the colour space of the ICC `profile`, and so is `edited`."""
        self.name, self.edited, self.profile = name, image, profile
        self.image = to_srgb(image, profile)
        self.finder = Finder(model, self.image)
        self.granularity = DEFAULT_GRANULARITY
        self._outlines: dict[int, list[list[int]]] = {}
        self._sent = 0
        self._everything = self._register(self.finder.everything())
        self._picked: Detections | None = None
        # Corrections are kept as places, so that they also hold for a later search for one kind.
        self._added, self._struck = Detections.empty(), Detections.empty()
        self._recount()

    def regroup(self, granularity: float) -> None:
        self.granularity, self._picked = granularity, None
        self._recount()

    def pick(self, x: float, y: float) -> None:
        """Count only the kind of the object at a pixel."""
        if (index := self._object_at(x, y)) is None:
            raise InputError("No counted object is there. Click inside a coloured outline.")
        (prompt,) = self.finder.prompts([self.found.boxes[[index]]])
        alike = self.found.detections[self.found.detections.kinds == self.found.detections.kinds[index]]
        self._picked = self._register(self.finder.like([prompt])) if prompt.template else alike
        self._recount()

    def correct(self, x: float, y: float) -> None:
        """Strike the object at a pixel, or add one if there is none."""
        if (index := self._object_at(x, y)) is not None:
            self._strike(self.found.detections[[index]])
        else:
            self._added = Detections.join([self._added, self._register(self._object_around(np.array([x, y])))])
        self._recount()

    def remove(self, group: int) -> None:
        if not 0 <= group < len(self.found.names):
            raise InputError("That group is gone.")
        members = self.found.detections.kinds == group
        self.edited = erase(self.edited, self.found.labels, (np.flatnonzero(members) + 1).tolist())
        self._strike(self.found.detections[members])
        self._recount()

    def state(self) -> dict[str, Any]:
        """What the page draws. An outline is sent only once."""
        fresh = {id: self._outlines[id] for id in range(self._sent, len(self._outlines))}
        self._sent = len(self._outlines)
        found, colors = self.found.detections, group_colors(len(self.found.names)).tolist()
        groups = [
            {"name": name, "count": count, "color": color, "objects": found.origins[found.kinds == index].tolist()}
            for index, ((name, count), color) in enumerate(zip(self.found.counts.items(), colors, strict=True))
        ]
        return {"total": self.found.total, "groups": groups, "outlines": fresh, "picked": self._picked is not None}

    def _recount(self) -> None:
        pool = self._everything if self._picked is None else self._picked
        pool = pool[~pool.repeats(self._struck) & ~pool.repeats(self._added)]
        if self._picked is None:
            grouped = Count.by_likeness(self.image, pool, self.granularity)
            found, names = grouped.detections, grouped.names
        else:
            found, names = replace(pool, kinds=np.zeros(len(pool), int)), [_PICKED]
        added = replace(self._added, kinds=np.zeros(len(self._added), int))
        if len(added) and len(found):
            added = replace(added, kinds=found.kinds[(added.embeddings @ found.embeddings.T).argmax(1)])
        if len(added) and not names:
            names = ["added"]
        self.found = Count(self.image, names, Detections.join([found, added]), pool)

    def _strike(self, objects: Detections) -> None:
        self._added = self._added[~np.isin(self._added.origins, objects.origins)]
        self._struck = Detections.join([self._struck, objects])

    def _object_at(self, x: float, y: float) -> int | None:
        height, width = self.image.shape[:2]
        if not (0 <= x < width and 0 <= y < height):
            raise InputError("That point is outside the picture.")
        label = int(self.found.labels[int(y), int(x)])
        return label - 1 if label else None

    def _object_around(self, point: np.ndarray) -> Detections:
        """What the detector sees at a point, or a disc if that is not there or is already counted."""
        known = self.found.detections if self.found.total else self._everything
        size = float(np.median(known.sizes)) if len(known) else max(self.image.shape[:2]) / 20
        box = np.concatenate([point - size / 2, point + size / 2])
        seen = self.finder.inside(box)
        if (
            np.linalg.norm(seen.centers - point) < size / 2
            and seen.areas[0] > size**2 / 5
            and not seen.repeats(self.found.detections)[0]
        ):
            return replace(seen, scores=np.ones(1))
        along = np.linspace(-PATCH_REACH, PATCH_REACH, PATCH, dtype=np.float32)
        disc = 0.8 - np.hypot(along[:, None], along)
        return replace(seen, centers=point[None], boxes=box[None], masks=disc[None], scores=np.ones(1))

    def _register(self, found: Detections) -> Detections:
        first, labels = len(self._outlines), found.paint(*self.image.shape[:2])
        for index, (left, top, right, bottom) in enumerate(measure(labels, len(found))[1:, :4].tolist()):
            mask = (labels[top:bottom, left:right] == index + 1).view(np.uint8)
            contours = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top))[0]
            tolerance = 0.015 * max(mask.shape)
            self._outlines[first + index] = [
                cv2.approxPolyDP(part, tolerance, True).ravel().tolist() for part in contours
            ]
        return replace(found, origins=first + np.arange(len(found)))
