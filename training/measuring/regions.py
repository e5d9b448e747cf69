"""The parts of a picture in which to count. An object belongs to each region that holds its centre."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from synthgen.common.errors import InputError, Keyword
from training.measuring.outlines import rings_of
from training.measuring.region_files import Region, ellipse, read_regions

RegionSource = str | os.PathLike[str] | Sequence[float] | np.ndarray  # a file; x0, y0, x1, y1; or x, y, radius
_FARTHEST = 1e9  # pixels
_NUDGE = 1e-6, 1.7e-6  # pixels right and down, so that a centre on the border of two regions falls into just one


class Named(NamedTuple):
    name: str  # for a file of several regions, it goes before their own; may be empty
    source: RegionSource


Regions = Sequence[RegionSource | Named] | Mapping[str, RegionSource]


def named_regions(regions: Regions) -> list[Region]:
    """Read and check what the user gave. Each region gets a name that no other has."""
    if isinstance(regions, Mapping):
        sources = [Named(*pair) for pair in regions.items()]
    else:
        listed = [regions] if isinstance(regions, str | os.PathLike) else regions
        sources = [item if isinstance(item, Named) else Named("", item) for item in listed]
    distinct: dict[str, Region] = {}
    for given, source in sources:
        found = read_regions(Path(source)) if isinstance(source, str | os.PathLike) else [_drawn(source)]
        for region in found:
            wanted = given if given and len(found) == 1 else f"{given} {region.name}"
            wanted = " ".join(wanted.split()) or f"region {len(distinct) + 1}"
            name, number = wanted, 1
            while name in distinct:
                number += 1
                name = f"{wanted} {number}"
            distinct[name] = region._replace(name=name)
    return list(distinct.values())


def _drawn(source: Sequence[float] | np.ndarray) -> Region:
    try:
        numbers = np.array(source, float)
    except (TypeError, ValueError):
        numbers = np.zeros(0)
    if numbers.shape not in ((3,), (4,)) or not (np.abs(numbers) < _FARTHEST).all():
        raise InputError(
            Keyword("regions"), f" {source}: each must be a box of four numbers, a circle of three, or a file"
        )
    text = ",".join(f"{number:g}" for number in numbers)
    if len(numbers) == 3:
        x, y, radius = numbers.tolist()
        region = Region("", ellipse(x, y, max(radius, 0), max(radius, 0)), f"circle {text}")
    else:
        corners = np.sort(numbers.reshape(2, 2), axis=0)  # a box may be dragged from any corner
        region = Region("", shapely.box(*corners.ravel()), f"box {text}")
    if not region.area.area:
        raise InputError(Keyword("regions"), f" {text}: is empty")
    return region


def placed(regions: Sequence[Region], height: int, width: int) -> list[Region]:
    """The regions cut to a picture of this size. One that cannot have been meant for it is refused."""
    cut = []
    for region in regions:
        if region.frame and region.frame != (height, width):
            size = f"{region.frame[1]}x{region.frame[0]}"
            raise InputError(f"the mask {region.source} is {size} pixels, and the picture {width}x{height}")
        area = region.area.intersection(shapely.box(0, 0, width, height)).buffer(0)  # without stray lines and points
        if area.area < 1:
            raise InputError(
                f"{region.name!r} ({region.source}) covers no pixel of the {width}x{height} picture; "
                "coordinates are pixels from its top left corner"
            )
        cut.append(region._replace(area=area))
    return cut


def members(regions: Sequence[Region], centers: np.ndarray) -> list[np.ndarray]:
    """For each region, the indices of the (N, 2) x, y centres that it holds."""
    tree = shapely.STRtree(shapely.points(centers + _NUDGE))
    return [np.sort(tree.query(region.area, predicate="contains")) for region in regions]


def pixels_with_data(region: Region, gaps: np.ndarray) -> float:
    """Its area, less that of the pixels that the (H, W) bool `gaps` marks."""
    left, top, right, bottom = map(int, region.area.bounds)
    rows, columns = np.nonzero(gaps[top : bottom + 1, left : right + 1])
    missing = np.count_nonzero(shapely.contains_xy(region.area, columns + left + 0.5, rows + top + 0.5))
    return max(region.area.area - float(missing), 0.0)


def draw_regions(picture: np.ndarray, regions: Sequence[Region]) -> np.ndarray:
    """The (H, W, 3) uint8 picture with the regions' outlines, in white on black so that they show on anything."""
    rings = [np.rint(ring - 0.5).astype(np.int32) for region in regions for ring in rings_of(region.area)]
    drawn, thickness = picture.copy(), max(1, round(max(picture.shape[:2]) / 700))
    cv2.polylines(drawn, rings, True, (0, 0, 0), 3 * thickness)
    return cv2.polylines(drawn, rings, True, (255, 255, 255), thickness)
