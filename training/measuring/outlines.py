"""Masks as shapely geometry, in pixels. The outlines follow the pixels' edges, so their areas are the masks' own."""

from typing import TypeAlias

import numpy as np
import shapely

from synthgen.common.polygons import edge_rings
from training.measuring.counted import Counted, object_masks

Area: TypeAlias = shapely.Polygon | shapely.MultiPolygon


def mask_area(mask: np.ndarray, corner: np.ndarray) -> Area:
    """Valid geometry for an (h, w) bool mask whose top left corner lies at x, y."""
    pieces = [shapely.Polygon(outer + corner, [hole + corner for hole in holes]) for outer, *holes in edge_rings(mask)]
    # Where two pixels meet only at a corner, a ring touches itself, which QuPath's geometry does not allow.
    return repaired(pieces[0] if len(pieces) == 1 else shapely.MultiPolygon(pieces))


def object_areas(found: Counted) -> list[Area]:
    return [mask_area(mask, corner) for mask, corner in object_masks(found)]


def repaired(shape: shapely.Geometry) -> Area:
    """What an outline encloses, even if it touches or crosses itself."""
    return shape if shape.is_valid else shapely.make_valid(shape, method="structure", keep_collapsed=False)


def rings_of(area: Area) -> list[np.ndarray]:
    """The (n, 2) x, y of every outer and inner ring, without the repeated last point."""
    return [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(shapely.get_parts(area))]
