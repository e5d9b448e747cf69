"""Reading a dot map: a black picture with a mark on each object."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from synthgen.common.errors import InputError
from synthgen.common.rasters.showing import show
from synthgen.common.reading import LOSSY_SUFFIXES, read_raster

_MOST_TOUCHING = 1.5  # pixels in a patch, on average, for a map whose dots are single pixels
_LARGEST_CLUMP = 8  # single-pixel dots that touch
_UNCLEAR = 0.35, 0.6  # of the brightest: a pixel in between could be a faded dot as well as compression noise
_NOISE_REACH = 33  # pixels: a JPEG's noise stays inside the block of its dot, and the blocks next to it


def read_dots(path: Path) -> np.ndarray:
    """(N, 2) x, y in pixels. A map that cannot be counted with certainty is refused."""
    raster = replace(read_raster(path), profile=None)
    is_deep = raster.values.dtype != np.uint8 and raster.palette is None and not raster.white_is_zero
    pixels = show(raster)
    # Tones would round the faintest dots of a deep map to black.
    colors = np.nan_to_num(raster.values[..., raster.color_bands].astype(np.float32)) if is_deep else pixels[..., :3]
    is_opaque = (pixels[..., 3:] > 0).all(2)
    marked: np.ndarray = np.logical_and(colors.any(2), is_opaque)
    if not marked.any():
        return np.zeros((0, 2))
    areas, centers = _patches(marked)
    if path.suffix.lower() in LOSSY_SUFFIXES or (areas.mean() > _MOST_TOUCHING and _is_uneven(colors[marked])):
        marked = _above_noise(path, colors.mean(2) * marked)
        areas, centers = _patches(marked)
    if np.median(areas) <= 2 and areas.max() <= _LARGEST_CLUMP:
        rows, columns = np.nonzero(marked)
        return np.column_stack([columns, rows]) + 0.5
    if marked.mean() > 0.5 or areas.max() > 1.2 * np.median(areas):
        raise InputError(f"{path}: is not a dot map of separate dots on black; mark each object with one pixel")
    return centers + 0.5


def _patches(marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The areas and x, y centres of the connected parts of an (H, W) bool mask."""
    _, _, stats, centers = cv2.connectedComponentsWithStats(marked.view(np.uint8))
    return stats[1:, cv2.CC_STAT_AREA], centers[1:]


def _is_uneven(colors: np.ndarray) -> bool:
    """Whether (N, bands) colours are more than the few that stand for classes."""
    return len(np.unique(colors, axis=0)) > 8


def _above_noise(path: Path, brightness: np.ndarray) -> np.ndarray:
    """(H, W) bool: the dots of a map that was compressed, if every one of them still stands out."""
    shares = brightness / brightness.max()
    dots = shares >= _UNCLEAR[1]
    near_a_dot = cv2.dilate(dots.view(np.uint8), np.ones((_NOISE_REACH, _NOISE_REACH), np.uint8)) > 0
    if (shares[~dots] > _UNCLEAR[0]).any() or shares[~near_a_dot].any():
        raise InputError(f"{path}: its dots are blurred, as JPEG leaves them; save the original dot map as PNG")
    return dots
