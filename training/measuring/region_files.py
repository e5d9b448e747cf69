"""Reading regions from ImageJ's ROI files, GeoJSON and mask pictures. A region without a name of its own gets ""."""

import json
import zipfile
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi
from shapely import affinity

from synthgen.common.errors import InputError
from synthgen.common.label_pictures import read_label_picture
from training.measuring.outlines import Area, mask_area, repaired

_QUARTER_STEPS = 256  # of a circle's outline, whose area is then right to 1 in 100,000
_OUTLINED = ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED
_MOST_PAINTED = 10_000  # values in a mask picture; a photo has more


class Region(NamedTuple):
    name: str
    area: Area  # in pixels
    source: str  # what the user gave, for messages
    frame: tuple[int, int] | None = None  # the height and width of the pictures that it fits, if it was painted


def ellipse(x: float, y: float, across: float, down: float) -> Area:
    """From its centre and its two radii."""
    return affinity.affine_transform(shapely.Point(0, 0).buffer(1, _QUARTER_STEPS), [across, 0, 0, down, x, y])


def read_regions(path: Path) -> list[Region]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    suffix = path.suffix.lower()
    if suffix in (".roi", ".zip"):
        regions = _read_as(path, "an ImageJ ROI file", _imagej_areas(path))
    elif suffix in (".geojson", ".json"):
        regions = _read_as(path, "GeoJSON", _geojson_areas(path))
    else:
        regions = _painted_regions(path)
    if not regions:
        raise InputError(f"{path}: holds no region")
    return regions


def _read_as(path: Path, form: str, areas: Iterator[tuple[str, Area]]) -> list[Region]:
    try:
        return [Region(name, area, str(path)) for name, area in areas]
    except (InputError, OSError):
        raise
    except Exception as error:  # on a damaged file, the libraries raise many types
        raise InputError(f"{path}: cannot be read as {form} ({error})") from None


def _imagej_areas(path: Path) -> Iterator[tuple[str, Area]]:
    if path.suffix.lower() == ".roi":
        contents = {path.name: path.read_bytes()}
    else:
        with zipfile.ZipFile(path) as archive:  # a zip made by hand also holds folders and macOS's hidden twins
            names = [name for name in archive.namelist() if name.lower().endswith(".roi")]
            contents = {name: archive.read(name) for name in names if not Path(name).name.startswith(".")}
    for file_name, content in contents.items():
        roi = ImagejRoi.frombytes(content)
        name = roi.name or Path(file_name).stem
        if roi.roitype not in (ROI_TYPE.RECT, ROI_TYPE.OVAL, *_OUTLINED):
            raise InputError(f"{path}: {name!r} is a {roi.roitype.name.lower()}, which encloses no area")
        yield name, _roi_area(roi)


def _roi_area(roi: ImagejRoi) -> Area:
    if roi.composite:  # filled by the even-odd rule
        rings = [repaired(shapely.Polygon(ring)) for ring in roi.coordinates(multi=True) if len(ring) >= 3]
        return reduce(shapely.symmetric_difference, rings)
    if roi.roitype in _OUTLINED:
        points = np.asarray(roi.coordinates(), float)
        return repaired(shapely.Polygon(_spline(points) if roi.options & ROI_OPTIONS.SPLINE_FIT else points))
    left, top, width, height = map(float, (roi.left, roi.top, roi.right - roi.left, roi.bottom - roi.top))
    if roi.subpixelrect:
        left, top, width, height = roi.xd, roi.yd, roi.widthd, roi.heightd
    if roi.roitype == ROI_TYPE.OVAL:
        return ellipse(left + width / 2, top + height / 2, width / 2, height / 2)
    rounding = min(roi.rounded_rect_arc_size, 0.99 * width, 0.99 * height) / 2
    return shapely.box(left, top, left + width, top + height).buffer(-rounding).buffer(rounding)


def _spline(nodes: np.ndarray) -> np.ndarray:
    """The closed curve that ImageJ's Fit Spline draws, of which its files hold only the (n, 2) nodes."""
    from scipy.interpolate import CubicSpline

    closed = np.vstack([nodes, nodes[:1]])
    steps = np.sqrt(np.linalg.norm(np.diff(closed, axis=0), axis=1)).clip(1e-3)
    times = np.append(0, steps.cumsum())
    return CubicSpline(times, closed, bc_type="periodic")(np.linspace(0, times[-1], 32 * len(nodes)))


def _geojson_areas(path: Path) -> Iterator[tuple[str, Area]]:
    content = json.loads(path.read_bytes())
    items = content if isinstance(content, list) else content.get("features", [content])
    features = [item if "geometry" in item else {"geometry": item} for item in items]
    # QuPath exports its cells along with the annotations that they lie in.
    annotations = [item for item in features if (item.get("properties") or {}).get("objectType") == "annotation"]
    for number, feature in enumerate(annotations or features, 1):
        kind = (feature["geometry"] or {}).get("type")
        if kind not in ("Polygon", "MultiPolygon"):
            raise InputError(f"{path}: feature {number} is {kind or 'no GeoJSON geometry'}, not a Polygon")
        with np.errstate(invalid="ignore"):
            shape = shapely.force_2d(shapely.geometry.shape(feature["geometry"]))
        if not np.isfinite(shapely.get_coordinates(shape)).all():
            raise InputError(f"{path}: feature {number} has a coordinate that is not a number")
        yield _feature_name(feature.get("properties") or {}), repaired(shape)


def _feature_name(properties: dict[str, Any]) -> str:
    classification = properties.get("classification")
    class_name = classification.get("name") if isinstance(classification, dict) else classification
    return str(properties.get("name") or class_name or "")


def _painted_regions(path: Path) -> list[Region]:
    """Each value or colour is one region, in however many pieces."""
    from synthgen.common.label_maps import measure  # importing Numba would slow a command that only counts

    labels, values = read_label_picture(path)
    if len(values) > _MOST_PAINTED:
        raise InputError(f"{path}: has {len(values)} values, and a mask may have at most {_MOST_PAINTED}")
    regions = []
    boxes = measure(labels, len(values))[1:, :4].tolist()
    for label, (value, (left, top, right, bottom)) in enumerate(zip(values, boxes, strict=True), 1):
        area = mask_area(labels[top:bottom, left:right] == label, np.array([left, top]))
        name = path.stem if len(values) == 1 else f"{path.stem} {value}"
        regions.append(Region(name, area, str(path), (len(labels), labels.shape[1])))
    return regions
