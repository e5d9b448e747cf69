"""A picture's objects as they stand: the counter's, with the user's corrections."""

import math
from collections import Counter
from functools import cached_property

import numpy as np
import shapely
from msgspec.structs import replace

from training.annotations.documents import Area, Outline, Outlines, Pixel, Point, Sheet
from training.annotations.outlines import Locator, covers, mask_of
from training.measuring.outlines import repaired
from training.measuring.region_files import Region, ellipse
from training.measuring.regions import members

_SIZE_RANGE = 2.0  # a correction holds for an object within this factor of its size, so not for a nucleus's cell


class Tally:
    """`objects` are the counter's and then the user's. `kinds` has each one's, and None for one that is struck."""

    def __init__(self, found: Outlines, sheet: Sheet, locator: Locator | None = None) -> None:
        self.found, self.sheet = found, sheet
        self.locator = locator or Locator(found.objects)
        self.kinds: list[str | None] = [sheet.renamed.get(outline.kind, outline.kind) for outline in found.objects]
        for verdict in sheet.corrections.verdicts:
            self._decide(verdict.anchor, verdict.size, verdict.kind)
        for added in sheet.corrections.added:
            if not added.beside:
                self._decide(added.outline.anchor, added.outline.size, None)
        own = [added.outline for added in sheet.corrections.added]
        self.objects: list[Outline] = [*found.objects, *own]
        self.kinds += [outline.kind for outline in own]

    def _decide(self, anchor: Pixel, size: float, kind: str | None) -> None:
        index = self.locator.index_at(anchor)
        if index is not None and 1 / _SIZE_RANGE <= self.found.objects[index].size / size <= _SIZE_RANGE:
            self.kinds[index] = kind

    @cached_property
    def standing(self) -> list[int]:
        """The indices of the objects that are not struck."""
        return [index for index, kind in enumerate(self.kinds) if kind is not None]

    @cached_property
    def regions(self) -> list[Region]:
        return [Region(area.name, geometry_of(area), area.shape) for area in self.sheet.regions]

    @cached_property
    def by_region(self) -> list[list[int]]:
        """For each region, the indices of the standing objects whose centres it holds."""
        return self.held_by(self.regions) if self.regions else []

    @cached_property
    def counted(self) -> list[int]:
        """The indices of the standing objects; if there are regions, of those inside one."""
        return sorted({index for held in self.by_region for index in held}) if self.regions else self.standing

    @property
    def total(self) -> int:
        return len(self.counted)

    @cached_property
    def names(self) -> list[str]:
        """The kinds that have objects or examples, in the counter's order."""
        renamed = self.sheet.renamed
        shown = (renamed.get(example.kind, example.kind) for example in self.sheet.examples)
        present = dict.fromkeys([*filter(None, self.kinds), *shown])
        first = [renamed.get(kind, kind) for kind in self.found.kinds]
        return [name for name in dict.fromkeys([*first, *present]) if name in present]

    @cached_property
    def counts(self) -> dict[str, int]:
        numbers = Counter(self.kinds[index] for index in self.counted)
        return {name: numbers[name] for name in self.names}

    def with_struck(self) -> "Tally":
        """As it would be if nothing had been struck."""
        return Tally(
            self.found, replace(self.sheet, corrections=self.sheet.corrections.without_strikes()), self.locator
        )

    def held_by(self, regions: list[Region]) -> list[list[int]]:
        standing = np.array(self.standing, int)
        centers = np.array([self.objects[index].center for index in self.standing]).reshape(-1, 2)
        return [standing[held].tolist() for held in members(regions, centers)]

    def index_at(self, point: Point) -> int | None:
        """Of the standing object at a point. The user's lie on top."""
        pixel = math.floor(point[0]), math.floor(point[1])
        under = self.locator.index_at(pixel)
        stack = [*reversed(range(len(self.found.objects), len(self.objects)))]
        stack += [under] if under is not None and self.kinds[under] else []
        anchored = next((index for index in stack if self.objects[index].anchor == pixel), None)
        if anchored is not None:
            return anchored
        return next((index for index in stack if covers(self.objects[index], pixel)), None)

    def labels(self) -> np.ndarray:
        """(H, W) int32: 0 is the ground, and standing object i is i + 1. Each has at least one pixel."""
        labels = np.zeros((self.found.height, self.found.width), np.int32)
        outlines = [self.objects[index] for index in self.standing]
        for label, outline in enumerate(outlines, 1):
            left, top, right, bottom = outline.box
            labels[top:bottom, left:right][mask_of(outline)] = label
        taken: set[int] = set()
        for label, outline in enumerate(outlines, 1):
            place = outline.anchor[1] * self.found.width + outline.anchor[0]
            while place in taken:
                place = (place + 1) % labels.size
            taken.add(place)
            labels.flat[place] = label
        return labels

    def __repr__(self) -> str:
        return f"Tally(total={self.total}, counts={self.counts})"


def geometry_of(area: Area) -> shapely.Geometry:
    """Empty if it has too few points."""
    if area.shape == "polygon":
        return repaired(shapely.Polygon(area.points if len(area.points) > 2 else None))
    if len(area.points) != 2:
        return shapely.Polygon()
    if area.shape == "box":
        return shapely.box(*np.sort(area.points, axis=0).ravel())
    radius = math.dist(*area.points)
    return ellipse(*area.points[0], radius, radius)
