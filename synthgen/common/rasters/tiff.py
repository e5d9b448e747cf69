"""Rasters from TIFF files. tifffile decodes; this module says what their series, axes and samples mean."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from synthgen.common.errors import InputError
from synthgen.common.rasters.calibration import stated_pixel_size
from synthgen.common.rasters.common_formats import current_frame
from synthgen.common.rasters.planes import Axis, Plane, channel_count, choose_planes
from synthgen.common.rasters.raster import Raster, check_size

_Place = tuple[TiffPageSeries, tuple[int, ...]]  # a series, and an index along its stack axes
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_SIDE_PICTURES = {"thumbnail", "label", "macro", "label image", "macro image"}  # series that slide scanners add


def read_tiff(path: Path, channel: int | None, z: Plane) -> Raster:
    """Only the pages that `channel` and `z` choose are decoded."""
    name = str(path)
    with _opened(path) as (tiff, pictures):
        places, band = _choose(name, pictures, channel, z)
        raster = _read_projection(name, tiff, places)
    return raster if band is None else raster.band(band, name)


def read_tiff_channels(path: Path, channel: int | None, z: Plane) -> Iterator[Raster]:
    """The picture that `channel` and `z` choose, with all its bands, among the other channels of the same field."""
    name = str(path)
    with _opened(path) as (tiff, pictures):
        is_alike = len({series.shape for series in pictures}) == 1
        axes = _stack_axes(pictures[0]) if len(pictures) == 1 else [Axis("I", len(pictures))]
        if len(pictures) > 1 and any(series.kind == "ome" or _page_count(series) > 1 for series in pictures):
            is_alike = False  # stage positions, or stacks of their own
        count = channel_count(axes, are_grey=_picture_axes(pictures[0]) == "YX") if is_alike else 0
        for index in range(count) if count and channel is not None else [channel]:
            yield _read_projection(name, tiff, _choose(name, pictures, index, z)[0])


@contextmanager
def _opened(path: Path) -> Iterator[tuple[TiffFile, list[TiffPageSeries]]]:
    with _logged_errors() as damage, TiffFile(path) as tiff:
        pictures = _picture_series(tiff)
        if damage or not pictures:  # tifffile goes on with what is left, so a stack could pass for its first page
            raise ValueError(damage[0] if damage else "it holds no picture")
        yield tiff, pictures


def _read_projection(name: str, tiff: TiffFile, places: list[_Place]) -> Raster:
    """The maximum of some planes of one shape, upright."""
    series = places[0][0]
    page = series.keyframe
    check_size(name, *(series.shape[series.axes.index(code)] for code in "YX"))
    raster = reduce(_greatest, (_read_plane(tiff, *place) for place in places))
    raster = replace(raster, pixel_size=stated_pixel_size(tiff, series))
    return raster if _needs_pillow(page) else raster.oriented(page.tags.valueof("Orientation", 1))


@contextmanager
def _logged_errors() -> Iterator[list[str]]:
    """Collect the errors that tifffile logs instead of raising, and keep its remarks off the terminal."""
    errors: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR and "TiffPages" in record.getMessage():
            errors.append("some of its pages are missing")
        return False

    tifffile.logger().addFilter(collect)
    try:
        yield errors
    finally:
        tifffile.logger().removeFilter(collect)


def _picture_series(tiff: TiffFile) -> list[TiffPageSeries]:
    """All but validity masks, overviews and a slide's label."""
    unmasked = [series for series in tiff.series if not series.keyframe.is_mask]
    whole = [
        series
        for series in unmasked
        if not series.keyframe.is_reduced and (series.name or "").lower() not in _SIDE_PICTURES
    ]
    return whole or unmasked[:1]


def _choose(
    name: str, pictures: list[TiffPageSeries], channel: int | None, z: Plane
) -> tuple[list[_Place], int | None]:
    """The planes to read, and the band of them to show, if only one."""
    stacks = [_stack_axes(series) for series in pictures]
    if len(pictures) == 1:
        choice = choose_planes(name, stacks[0], channel, z)
        return [(pictures[0], index) for index in choice.planes], choice.band
    # Pages that were appended one by one are a series each, and together a plain stack.
    codes = {axis.code for axes in stacks for axis in axes if axis.size > 1}
    could_be_depths = not codes and len({series.shape for series in pictures}) == 1
    if "C" in codes or (z is not None and not could_be_depths):
        raise InputError(f"{name}: holds {len(pictures)} separate series; save each as a file of its own")
    pages: list[_Place] = []
    for series, axes in zip(pictures, stacks, strict=True):
        pages += [(series, index) for index in np.ndindex(*(axis.size for axis in axes))]
    choice = choose_planes(name, [Axis("I", len(pages))], channel, z)
    return [pages[number] for (number,) in choice.planes], None


def _picture_axes(series: TiffPageSeries) -> str:
    """The axes of one picture. Samples belong to it unless they are grey bands, which are channels."""
    page = series.keyframe
    are_channels = len(_color_bands(page)) == 1 and page.samplesperpixel > 1 + (_alpha_band(page) is not None)
    return "YXS" if "S" in series.axes and not are_channels else "YX"


def _stack_axes(series: TiffPageSeries) -> list[Axis]:
    inner = _picture_axes(series)
    axes = zip(series.axes, series.shape, strict=True)
    return [Axis("C" if code == "S" else code, size) for code, size in axes if code not in inner]


def _page_count(series: TiffPageSeries) -> int:
    return math.prod(axis.size for axis in _stack_axes(series))


def _color_bands(page: TiffPage) -> tuple[int, ...]:
    # GDAL names the colour of each band where they are not the first three of an RGB file.
    items = re.findall(r'sample="(\d+)" role="colorinterp">(\w+)<', page.tags.valueof("GDAL_METADATA", ""))
    declared = {color.lower(): int(band) for band, color in items if int(band) < page.samplesperpixel}
    if declared.keys() >= {"red", "green", "blue"}:
        return declared["red"], declared["green"], declared["blue"]
    return (0,) if page.photometric in _GREY or page.samplesperpixel < 3 else (0, 1, 2)


def _alpha_band(page: TiffPage) -> int | None:
    first = page.samplesperpixel - len(page.extrasamples)
    alphas = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
    return next((band for band, meaning in enumerate(page.extrasamples, first) if meaning in alphas), None)


def _needs_pillow(page: TiffPage) -> bool:
    """CMYK, Lab and the like, which tifffile does not convert to RGB."""
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression != COMPRESSION.JPEG
    return page.photometric not in (*_GREY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE)


def _read_plane(tiff: TiffFile, series: TiffPageSeries, index: tuple[int, ...]) -> Raster:
    """The picture at `index` along the series' stack axes."""
    page, inner, steps = series.keyframe, _picture_axes(series), iter(index)
    key = tuple(slice(None) if code in inner else next(steps) for code in series.axes)
    if _needs_pillow(page):
        number, _ = _locate(series, key)
        with Image.open(tiff.filehandle.path) as image:
            image.seek(_stored_page(series, number or 0).index)
            return current_frame(image, tiff.filehandle.path)
    stored_order = [code for code in series.axes if code in inner]
    values = np.atleast_3d(_decode(tiff, series, key).transpose([stored_order.index(code) for code in inner]))
    if values.dtype.kind not in "buif":
        raise ValueError(f"its values are {values.dtype}")
    color_bands, alpha_band = (_color_bands(page), _alpha_band(page)) if "S" in inner else ((0,), None)
    return Raster(
        values,
        color_bands,
        alpha_band,
        premultiplied=EXTRASAMPLE.ASSOCALPHA in page.extrasamples,
        valid=_validity(tiff, page, values[..., color_bands]),
        bits=page.bitspersample if isinstance(page.bitspersample, int) else 8,
        white_is_zero=page.photometric == PHOTOMETRIC.MINISWHITE,
        palette=_palette(page),
        profile=page.tags.valueof("InterColorProfile"),
    )


def _locate(series: TiffPageSeries, key: tuple[Any, ...]) -> tuple[int | None, int]:
    """The number of the one page that holds `series[key]`, if one does, and how many axes lie outside a page."""
    outer = 0
    while math.prod(series.shape[outer:]) > series.keyframe.size:
        outer += 1
    if series.is_truncated or any(isinstance(step, slice) for step in key[:outer]):
        return None, outer
    return int(np.ravel_multi_index(key[:outer], series.shape[:outer])) if outer else 0, outer


def _stored_page(series: TiffPageSeries, number: int) -> Any:
    if series[number] is None:
        raise ValueError("the chosen plane is in another file, which is missing")
    return series[number]


def _decode(tiff: TiffFile, series: TiffPageSeries, key: tuple[Any, ...]) -> np.ndarray:
    number, outer = _locate(series, key)
    if number is None:  # such as ImageJ's large stacks, which list only their first page, and are not compressed
        return np.array(series.asarray(out="memmap")[key])
    _stored_page(series, number)
    return tiff.asarray(key=number, series=series).reshape(series.shape[outer:])[key[outer:]]


def _validity(tiff: TiffFile, page: TiffPage, colors: np.ndarray) -> np.ndarray | None:
    """(H, W) bool, from GDAL's no-data value and the file's validity mask; None if it has neither."""
    masks = [
        series.keyframe.asarray() != 0
        for series in tiff.series
        if series.keyframe.is_mask and series.keyframe.shape == colors.shape[:2]
    ][:1]
    if text := page.tags.valueof("GDAL_NODATA", "").strip():
        no_data = float(text.replace(",", "."))
        if colors.dtype.kind == "f":  # the value is written with fewer digits than it has
            masks.append(~np.isclose(colors, np.float64(no_data), rtol=1e-6, atol=0, equal_nan=True).all(2))
        else:
            masks.append((colors != no_data).any(2))
    return np.logical_and.reduce(masks) if masks else None


def _palette(page: TiffPage) -> np.ndarray | None:
    if page.photometric != PHOTOMETRIC.PALETTE or page.colormap is None:
        return None
    entries = page.colormap.T
    return (entries >> 8 if entries.max() > 255 else entries).astype(np.uint8)  # some writers store 8-bit colours


def _greatest(first: Raster, second: Raster) -> Raster:
    """Each pixel's greater value, among those that are data."""
    values = np.fmax(first.values, second.values)
    if first.valid is None or second.valid is None:
        return replace(first, values=values)
    values[~first.valid] = second.values[~first.valid]
    values[~second.valid] = first.values[~second.valid]
    return replace(first, values=values, valid=first.valid | second.valid)
