"""`training.measure`."""

import itertools
import math
import os
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from synthgen.common.errors import InputError, Keyword
from synthgen.common.rasters.calibration import PIXELS, PixelSize, standard_unit
from synthgen.common.rasters.planes import Plane
from training.common.inputs import Picture
from training.measuring.counted import Counted
from training.measuring.intensities import channels_of, gaps_in, measure_intensities
from training.measuring.regions import Region, Regions, draw_regions, members, named_regions, pixels_with_data, placed
from training.measuring.shapes import measure_shapes

Table = dict[str, list[Any]]  # columns by name, as `pandas.DataFrame` takes them
UNNAMED_UNIT = "custom"
_FIRST_COLUMNS = ("id", "group", "x", "y", "area", "diameter", "touches_edge", "score", "x0", "y0", "x1", "y1")
_LONGEST_UNIT = 20


@dataclass(frozen=True, eq=False)
class Measurements:
    """The objects of one picture that lie in a region and pass the filters. docs/measure.md defines the columns."""

    found: Counted  # just those objects
    pixel_size: PixelSize
    objects: Table  # a row an object
    counts: Table  # a row for each group, and for each region if there are any; no object is in two rows
    regions: Table  # a row a region, or one for the whole picture
    outlined: list[Region]

    def overlay(self) -> np.ndarray:
        """(H, W, 3) uint8: the objects and the regions."""
        return draw_regions(self.found.overlay(), self.outlined) if self.outlined else self.found.overlay()

    def export(self, form: str) -> bytes:
        """The content of a file for another tool: "labels" (a TIFF), "imagej" (a zip of ROIs) or "geojson"."""
        from training.measuring.exports import PICTURE_EXPORTS

        if form not in PICTURE_EXPORTS:
            raise InputError(Keyword("form"), f" {form!r}: choose from {', '.join(PICTURE_EXPORTS)}")
        return PICTURE_EXPORTS[form].encode(self.found, self.objects, self.pixel_size)

    def __repr__(self) -> str:
        return f"Measurements(counts={self.found.counts}, unit={self.pixel_size.unit!r})"


class Measurer:
    """Measures picture after picture. The settings are checked, and region files read, only once."""

    def __init__(
        self,
        pixel_size: float | None = None,
        unit: str | None = None,
        regions: Regions = (),
        min_area: float | None = None,
        max_area: float | None = None,
        exclude_edge: bool = False,
    ) -> None:
        if pixel_size is not None and not 1e-12 <= pixel_size <= 1e12:
            raise InputError(Keyword("pixel_size"), f" {pixel_size}: must be between 1e-12 and 1e12")
        if unit is not None and not (unit.strip() and unit.isprintable() and len(unit) <= _LONGEST_UNIT):
            raise InputError(Keyword("unit"), f" {unit!r}: expected a short name, such as um or mm")
        for keyword, limit in (("min_area", min_area), ("max_area", max_area)):
            if limit is not None and not limit >= 0:
                raise InputError(Keyword(keyword), f" {limit}: must be 0 or more")
        if min_area is not None and max_area is not None and min_area > max_area:
            raise InputError(Keyword("min_area"), f" {min_area:g}: is above ", Keyword("max_area"), f" {max_area:g}")
        self.pixel_size, self.unit = pixel_size, unit and standard_unit(unit)
        if self.unit == PIXELS and pixel_size not in (None, 1):
            raise InputError(
                Keyword("pixel_size"), f" {pixel_size:g}: cannot be in pixels; give another ", Keyword("unit")
            )
        self.regions = named_regions(regions)
        self.min_area, self.max_area, self.exclude_edge = min_area, max_area, exclude_edge

    @property
    def filters(self) -> bool:
        """Whether any object may be left out."""
        return bool(self.regions or self.min_area or self.max_area is not None or self.exclude_edge)

    def __call__(self, found: Counted, image: Picture, channel: int | None = None, z: Plane = None) -> Measurements:
        """`image`, `channel` and `z` are those that `found` was counted in."""
        rasters = channels_of(image, channel, z)
        first = next(rasters)
        intensities = measure_intensities(found.labels, itertools.chain([first], rasters))
        try:
            pixel = self._pixel(first.pixel_size)
            regions = placed(self.regions, *found.labels.shape)
        except InputError as error:
            origin = os.fspath(image) if isinstance(image, str | os.PathLike) else "image"
            raise InputError(f"{origin}: ", *error.args) from None

        columns = _object_columns(found, pixel)
        kept = self._passes(columns)
        centers = np.column_stack([columns["x"] / pixel.width, columns["y"] / pixel.height])
        held = [indices[kept[indices]] for indices in members(regions, centers)]
        if regions:
            columns["region"] = _smallest_holder(regions, held, len(kept))
            kept = columns["region"] != ""
        found = found if kept.all() else found.only(kept)

        objects = {name: column[kept].tolist() for name, column in (columns | intensities).items()}
        objects["id"] = list(range(1, int(kept.sum()) + 1))
        objects = {name: objects[name] for name in (*_FIRST_COLUMNS, *objects)}
        counts = _count_table(found, regions, objects)
        densities = _region_table(found, regions, held, pixel, gaps_in(first))
        return Measurements(found, pixel, objects, counts, densities, regions)

    def _pixel(self, stated: PixelSize | None) -> PixelSize:
        if self.pixel_size is not None:
            unit = self.unit or (PIXELS if self.pixel_size == 1 else UNNAMED_UNIT)
            return PixelSize(self.pixel_size, self.pixel_size, unit)
        if self.unit is None:
            return stated or PixelSize()
        if self.unit == PIXELS:
            return PixelSize()
        if converted := stated and stated.to(self.unit):
            return converted
        cause = f"is calibrated in {stated.unit}" if stated else "has no calibration"
        raise InputError(f"{cause}, so sizes in {self.unit} need ", Keyword("pixel_size"))

    def _passes(self, columns: dict[str, np.ndarray]) -> np.ndarray:
        """(N,) bool. An area that equals a limit passes, whatever rounding did to it."""
        least, most = self.min_area or 0, math.inf if self.max_area is None else self.max_area
        fits = (columns["area"] >= least * (1 - 1e-9)) & (columns["area"] <= most * (1 + 1e-9))
        return fits & ~(columns["touches_edge"] & self.exclude_edge)


def measure(
    found: Counted,
    image: Picture,
    *,
    channel: int | None = None,
    z: Plane = None,
    pixel_size: float | None = None,
    unit: str | None = None,
    regions: Regions = (),
    min_area: float | None = None,
    max_area: float | None = None,
    exclude_edge: bool = False,
) -> Measurements:
    """Measure what `training.count` found in `image`, given the same `channel` and `z`. See docs/measure.md."""
    return Measurer(pixel_size, unit, regions, min_area, max_area, exclude_edge)(found, image, channel, z)


def _object_columns(found: Counted, pixel: PixelSize) -> dict[str, np.ndarray]:
    boxes, total = found.boxes.astype(int), len(found.boxes)
    return {
        "group": np.array(found.groups, object),
        "touches_edge": ((boxes[:, :2] == 0) | (boxes[:, 2:] == found.labels.shape[::-1])).any(1),
        "score": found.scores,
        **dict(zip(("x0", "y0", "x1", "y1"), boxes.T, strict=True)),
        "unit": np.full(total, pixel.unit, object),
        "by_user": found.by_user,
        **measure_shapes(found, pixel),
    }


def _smallest_holder(regions: list[Region], held: list[np.ndarray], total: int) -> np.ndarray:
    """(N,) the name of each object's smallest region, the first of equals; empty for an object in none."""
    names = np.full(total, "", object)
    for index in np.argsort([region.area.area for region in regions], kind="stable")[::-1]:
        names[held[index]] = regions[index].name
    return names


def _count_table(found: Counted, regions: list[Region], objects: Table) -> Table:
    groups = found.names or [""]  # a picture with nothing in it still has its row
    if not regions:
        return {"group": list(groups), "count": [found.counts.get(group, 0) for group in groups]}
    tally = Counter(zip(objects["region"], objects["group"], strict=True))
    rows = [(region.name, group) for region in regions for group in groups]
    return {
        "region": [region for region, _ in rows],
        "group": [group for _, group in rows],
        "count": [tally[row] for row in rows],
    }


def _region_table(
    found: Counted, regions: list[Region], held: list[np.ndarray], pixel: PixelSize, gaps: np.ndarray
) -> Table:
    names = [region.name for region in regions] or ["whole picture"]
    counts = [len(indices) for indices in held] or [len(found.boxes)]
    pixels = [pixels_with_data(region, gaps) for region in regions] or [float(np.sum(~gaps))]
    areas = [number * pixel.width * pixel.height for number in pixels]
    densities = [count / area if area else math.nan for count, area in zip(counts, areas, strict=True)]
    return {"region": names, "count": counts, "area": areas, "density": densities, "unit": [pixel.unit] * len(names)}
