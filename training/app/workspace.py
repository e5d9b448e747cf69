"""One photo on the page: its objects, the user's corrections, and what was erased."""

from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from synthgen.common.drawing import group_colors
from synthgen.common.errors import InputError
from synthgen.common.rasters.profiles import to_srgb
from training.counter.counting import count
from training.counter.result import Count
from training.measuring.counted import object_masks
from training.retouching.parts import erase

_PICKED = "picked kind"


class _Correction(NamedTuple):
    """Kept as a place, so that it also holds for a later search of the same photo."""

    x: int
    y: int
    is_object: bool


class Workspace:
    def __init__(self, weights: Path | None, name: str, image: np.ndarray, profile: bytes | None = None) -> None:
        """`image` is (H, W, 3) uint8 in the colour space of the ICC `profile`, and so is `edited`."""
        self.name, self.edited, self.profile = name, image, profile
        self._weights, self._corrections = weights, list[_Correction]()
        self.found = self._everything = count(to_srgb(image, profile), weights=weights)
        self._picked = False

    def regroup(self, granularity: float) -> None:
        found = self._corrected(self._everything) if self._picked else self.found
        self.found, self._picked = found.regroup(granularity), False

    def pick(self, x: float, y: float) -> None:
        """Count only the kind of the object at a pixel."""
        if not (label := self._label_at(x, y)):
            raise InputError("No counted object is there. Click inside a coloured outline.")
        alike = count(self.found.image, {_PICKED: self.found.boxes[[label - 1]]}, weights=self._weights)
        self.found, self._picked = self._corrected(alike), True

    def correct(self, x: float, y: float) -> None:
        """Strike the object at a pixel, or add one if there is none."""
        is_missed = not self._label_at(x, y)
        self._corrections.append(_Correction(int(x), int(y), is_missed))
        self.found = self.found.add(x, y) if is_missed else self.found.remove(x, y)

    def remove(self, group: int) -> None:
        found = self.found
        if not 0 <= group < len(found.names):
            raise InputError("That group is gone.")
        members = found.group_numbers == group
        self.edited = erase(self.edited, found.labels, (np.flatnonzero(members) + 1).tolist())
        self._corrections += [_Correction(x, y, False) for x, y in found.detections.centers[members].astype(int)]
        self.found = found.only(~members)

    def state(self) -> dict[str, Any]:
        """What the page draws."""
        found, colors = self.found, group_colors(len(self.found.names)).tolist()
        groups = [
            {"name": name, "number": number, "color": colors[number], "count": count}
            | {"objects": np.flatnonzero(found.group_numbers == number).tolist()}
            for number, (name, count) in enumerate(found.counts.items())
            if count
        ]
        outlines = {index: _outline(mask, corner) for index, (mask, corner) in enumerate(object_masks(found))}
        return {"total": found.total, "groups": groups, "outlines": outlines, "picked": self._picked}

    def _corrected(self, found: Count) -> Count:
        """Another search's result, with the user's word on each place."""
        height, width = found.labels.shape
        kept = np.ones(found.total + 1, bool)
        latest = {(min(max(x, 0), width - 1), min(max(y, 0), height - 1)): word for x, y, word in self._corrections}
        for (x, y), is_object in latest.items():
            kept[found.labels[y, x]] = is_object
        found = found.only(kept[1:]) if not kept[1:].all() else found
        for (x, y), is_object in latest.items():
            if is_object and not found.labels[y, x]:
                found = found.add(x, y)
        return found

    def _label_at(self, x: float, y: float) -> int:
        height, width = self.found.labels.shape
        if not (0 <= x < width and 0 <= y < height):
            raise InputError("That point is outside the picture.")
        return int(self.found.labels[int(y), int(x)])


def _outline(mask: np.ndarray, corner: np.ndarray) -> list[list[int]]:
    """Each piece's x, y, x, y, ... in the photo."""
    contours = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE, offset=corner)[0]
    return [cv2.approxPolyDP(part, 0.015 * max(mask.shape), True).ravel().tolist() for part in contours]
