"""One picture's objects as the files that ImageJ, QuPath and their like open. Coordinates are pixels."""

import io
import json
import math
import zipfile
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import shapely
import tifffile
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from synthgen.common.drawing import group_colors
from synthgen.common.rasters.calibration import PIXELS, PixelSize
from training.measuring.counted import Counted
from training.measuring.outlines import Area, object_areas, rings_of

_Objects = dict[str, list[Any]]  # the columns of objects.csv
_MOVE, _LINE, _CLOSE = 0, 1, 4  # the steps of a path in Java
_MOST_ROI_GROUPS = 255
_TIFF_FRACTIONS = 1e-9, 1e9  # the resolutions that two 32-bit integers can hold


def label_tiff(found: Counted, objects: _Objects, pixel: PixelSize) -> bytes:
    """The ids as 16-bit integers, or 32 where they need it, with the calibration in ImageJ's form."""
    labels = found.labels.astype(np.uint16 if len(found.boxes) < 2**16 else np.uint32)
    added = np.flatnonzero(found.by_user) + 1
    notes: dict[str, Any] = {"min": 0, "max": max(len(found.boxes), 1)}
    if len(added):
        notes["by_user"] = ",".join(map(str, added))
    resolution = None
    if pixel.unit != PIXELS and all(_TIFF_FRACTIONS[0] < side < _TIFF_FRACTIONS[1] for side in pixel[:2]):
        notes["unit"] = _java_text(pixel.unit)
        resolution = 1 / pixel.width, 1 / pixel.height
    content = io.BytesIO()
    description = tifffile.imagej_description(labels.shape, **notes)
    options: dict[str, Any] = {"resolution": resolution, "resolutionunit": "NONE", "compression": "zlib"}
    tifffile.imwrite(content, labels, description=description, metadata=None, **options)
    return content.getvalue()


def imagej_rois(found: Counted, objects: _Objects, pixel: PixelSize) -> bytes:
    """A zip for the ROI Manager. Each ROI is named by its id, and covers exactly its object's pixels."""
    colors, numbers = group_colors(len(found.names)), {name: index for index, name in enumerate(found.names)}
    digits = max(4, len(str(len(found.boxes))))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for id, (area, group, by_user) in enumerate(
            zip(object_areas(found), found.groups, found.by_user, strict=True), 1
        ):
            roi = _roi(area)
            roi.name = f"{id:0{digits}}"
            roi.group = numbers[group] + 1 if numbers[group] < _MOST_ROI_GROUPS else 0
            roi.stroke_color = bytes([255, *colors[numbers[group]]])
            roi.props = f"group: {_java_text(group)}\nby_user: {str(bool(by_user)).lower()}\n"
            # An entry of its own has no time stamp, so that the same objects give the same bytes.
            archive.writestr(zipfile.ZipInfo(f"{roi.name}.roi"), roi.tobytes(), zipfile.ZIP_DEFLATED)
    return content.getvalue()


def _java_text(text: str) -> str:
    """As one line of ASCII. ImageJ reads Java's properties, whose escapes are those of JSON."""
    return json.dumps(text)[1:-1]


def _roi(area: Area) -> ImagejRoi:
    """A polygon or, for an object with holes or in pieces, a composite ROI."""
    rings = [ring.astype(int) for ring in rings_of(area)]
    if len(rings) == 1:
        roi = ImagejRoi.frompoints(rings[0], name="")
        roi.roitype = ROI_TYPE.TRACED
        roi.options &= ROI_OPTIONS.SUB_PIXEL_RESOLUTION
    else:
        path: list[int] = []
        for ring in rings:
            steps = np.column_stack([np.full(len(ring), _LINE), ring])
            steps[0, 0] = _MOVE
            path += [*steps.ravel().tolist(), _CLOSE]
        roi = ImagejRoi(roitype=ROI_TYPE.RECT, shape_roi_size=len(path), multi_coordinates=np.array(path, np.float32))
    roi.left, roi.top, roi.right, roi.bottom = map(int, area.bounds)
    return roi


def qupath_geojson(found: Counted, objects: _Objects, pixel: PixelSize) -> bytes:
    """A FeatureCollection of detections, each named by its id, with its group as its class and its measurements."""
    colors = dict(zip(found.names, group_colors(len(found.names)).tolist(), strict=True))
    features = []
    for area, *values in zip(object_areas(found), *objects.values(), strict=True):
        row = dict(zip(objects, values, strict=True))
        properties = {
            "objectType": "detection",
            "name": str(row["id"]),
            "classification": {"name": row["group"], "color": colors[row["group"]]},
            "measurements": {name: value for name, value in row.items() if _is_number(value)},
            "metadata": {name: row[name] for name in ("unit", "region") if name in row}
            | {"by_user": str(row["by_user"]).lower()},
        }
        geometry = shapely.geometry.mapping(shapely.orient_polygons(area))
        features.append({"type": "Feature", "geometry": geometry, "properties": properties})
    return json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":")).encode()


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


class Export(NamedTuple):
    ending: str  # added to the picture's name
    encode: Callable[[Counted, _Objects, PixelSize], bytes]


PICTURE_EXPORTS = {
    "labels": Export(".labels.tif", label_tiff),
    "imagej": Export(".rois.zip", imagej_rois),
    "geojson": Export(".geojson", qupath_geojson),
}
