"""Pictures in which people paint objects or regions: masks, and label pictures with a value or colour for each."""

from pathlib import Path

import cv2
import numpy as np

from synthgen.common.errors import InputError
from synthgen.common.reading import LOSSY_SUFFIXES, read_raster

_RAMP_VALUES = 3  # fewer values than this are never taken for the shades of a soft edge


def read_label_picture(path: Path) -> tuple[np.ndarray, list[int]]:
    """An (H, W) int32 label map in which the i-th value is i + 1, and those values, ascending.

    Zero, black and transparency are the background. A colour's value is R + 256 G + 65536 B. A mask with soft edges
    or compression noise has one value.
    """
    raster = read_raster(path)
    bands = raster.values[..., raster.color_bands]
    if (bands == bands[..., :1]).all():
        values = np.nan_to_num(bands[..., 0])
    elif bands.dtype == np.uint8:
        values = bands @ np.array([1, 256, 65_536], np.int32)
    else:
        raise InputError(f"{path}: has colours of more than 8 bits, so it is no mask or label picture")
    if raster.alpha_band is not None:
        alpha = raster.values[..., raster.alpha_band]
        opaque = alpha > alpha.max() / 2
        if not opaque.all():  # painted on a transparent layer, perhaps in black
            values = np.where(opaque, values if values[opaque].any() else 1, 0)
    if raster.valid is not None:
        values = np.where(raster.valid, values, 0)

    painted = values > 0
    distinct, numbers = np.unique(values[painted], return_inverse=True)
    labels = np.zeros(values.shape, np.int32)
    labels[painted] = numbers + 1
    if path.suffix.lower() in LOSSY_SUFFIXES or (distinct % 1).any() or _has_soft_edges(labels, len(distinct)):
        return _thresholded(path, np.nan_to_num(bands.max(2)) * painted), [1]
    return labels, distinct.astype(np.int64).tolist()


def _has_soft_edges(labels: np.ndarray, count: int) -> bool:
    """Whether most values occur only as thin lines and specks, as the shades of an edge do."""
    if count < _RAMP_VALUES:
        return False
    is_flat = (labels[1:, 1:] == labels[:-1, :-1]) & (labels[1:, :-1] == labels[:-1, 1:])
    is_flat &= labels[1:, 1:] == labels[1:, :-1]
    areas = np.bincount(labels.ravel(), minlength=count + 1)[1:]
    flat_areas = np.bincount(labels[1:, 1:][is_flat], minlength=count + 1)[1:]
    return bool(((flat_areas < areas / 5) & (areas > 1)).sum() > count / 2)


def _thresholded(path: Path, brightness: np.ndarray) -> np.ndarray:
    """(H, W) int32, 1 where it is bright. Middle tones may lie only along the edges."""
    shares = brightness / (brightness.max() or 1)
    unclear = ((shares > 0.25) & (shares < 0.6)).view(np.uint8)
    if cv2.erode(unclear, np.ones((9, 9), np.uint8)).any():
        raise InputError(f"{path}: is no clear mask; save it as PNG or TIFF, in flat values on black")
    return (shares > 0.5).astype(np.int32)
