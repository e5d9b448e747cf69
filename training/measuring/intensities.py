"""Each object's brightness in every channel, in the file's raw values."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from synthgen.common.errors import InputError, Keyword
from synthgen.common.rasters.planes import Plane
from synthgen.common.rasters.raster import Raster
from synthgen.common.rasters.tones import are_islands
from synthgen.common.reading import read_channels
from training.common.inputs import Picture

STATISTICS = ("mean", "min", "max", "sum")


def channels_of(image: Picture, channel: int | None, z: Plane) -> Iterator[Raster]:
    """Rasters whose bands, one after the other, are the picture's channels."""
    if isinstance(image, Image.Image):
        return read_channels(image, channel, z)
    if isinstance(image, str | os.PathLike):
        return read_channels(Path(image), channel, z)
    values = np.asarray(image)
    if values.ndim not in (2, 3) or values.dtype.kind not in "buif":
        raise InputError(
            Keyword("image"), f": expected numbers of shape (H, W) or (H, W, channels), not {values.shape}"
        )
    return iter([Raster(np.atleast_3d(values))])


def gaps_in(raster: Raster) -> np.ndarray:
    """(H, W) bool: where nothing was recorded. If only the objects are data, the rest is their ground and no gap."""
    valid = np.ones(raster.values.shape[:2], bool) if raster.valid is None else raster.valid
    if raster.values.dtype.kind == "f":
        valid = valid & np.isfinite(raster.values).any(2)
    return np.zeros_like(valid) if valid.all() or are_islands(np.ascontiguousarray(valid)) else ~valid


def measure_intensities(labels: np.ndarray, rasters: Iterable[Raster]) -> dict[str, np.ndarray]:
    """`mean_0`, `min_0`, `max_0`, `sum_0`, `mean_1`, ...: an (N,) array each, for an (H, W) map of N objects.

    Pixels without data are left out, and an object that has no others gets NaN.
    """
    places = np.flatnonzero(labels)
    owners = labels.ravel()[places]
    order = np.argsort(owners, kind="stable")
    by_object = np.unravel_index(places[order], labels.shape)
    starts = np.unique(owners[order], return_index=True)[1]
    columns: dict[str, np.ndarray] = {}
    for raster in rasters:
        if raster.values.shape[:2] != labels.shape:
            sizes = ["x".join(map(str, shape[1::-1])) for shape in (raster.values.shape, labels.shape)]
            raise InputError(Keyword("image"), f": is {sizes[0]} pixels, but the objects were counted in {sizes[1]}")
        valid = np.ones(len(places), bool) if raster.valid is None else raster.valid[by_object]
        for values in raster.values[by_object].T:
            number = len(columns) // len(STATISTICS)
            names = (f"{statistic}_{number}" for statistic in STATISTICS)
            columns |= zip(names, _statistics(values, valid & np.isfinite(values), starts), strict=True)
    return columns


def _statistics(values: np.ndarray, valid: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """Of each stretch of `values` from one of `starts` to the next."""
    data = np.where(valid, values.astype(np.float64), np.nan)
    pixels = np.add.reduceat(valid, starts, dtype=np.int64)
    sums = np.where(pixels > 0, np.add.reduceat(np.nan_to_num(data), starts), np.nan)
    return [sums / pixels.clip(1), np.fmin.reduceat(data, starts), np.fmax.reduceat(data, starts), sums]
