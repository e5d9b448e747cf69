"""Bringing an instrument's values to 8 bits, whatever its pedestal and whatever was burnt into the picture."""

import cv2
import numpy as np

_SAMPLE_PIXELS = 250_000  # for percentiles; more only takes longer
_BLOB_PIXELS = 9
_BLOBS = 3  # so many blobs of one extreme value in the middle of a picture are saturated objects, not a scale bar
_MARGIN = 0.2  # of each side: where scale bars, captions and time stamps are put
# Noise is never stretched to more than this, in levels of 255: more shows fainter objects, and also phantoms.
_NOISE_LEVELS = 12


def to_eight_bits(values: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """(H, W, bands) uint8, stretched between the least and greatest data. Only `valid` (H, W) pixels are data."""
    if not valid.any():
        return np.zeros(values.shape, np.uint8)
    levels = values.astype(np.result_type(values.dtype, np.float32))
    levels[~valid] = 0
    if (restored := _widened_from_eight_bits(levels, values.dtype)) is not None:
        return restored
    low, high = _range(levels, valid)
    levels = (levels.clip(low, high, out=levels) - low) * (255 / ((high - low) or 1))
    return levels.round().astype(np.uint8)


def _widened_from_eight_bits(levels: np.ndarray, stored: np.dtype) -> np.ndarray | None:
    """The picture as it was, if it is an 8-bit one times 257, or as floats from 0 to 1."""
    white = 1 if stored.kind in "fb" else 65535
    if levels.min() < 0 or levels.max() > white:
        return None
    scaled = levels * (255 / white)
    rounded = scaled.round()
    # Values close to zero pass for whole levels too, so some must not be.
    return rounded.astype(np.uint8) if rounded.any() and np.abs(scaled - rounded).max() < 1e-3 else None


def _range(levels: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
    """The values to show as black and as white."""
    darkest, brightest = levels.min(2), levels.max(2)
    data = valid
    for extreme in (brightest, -darkest):
        rest = data & ~_overlay(extreme, data)
        if rest.any() and darkest[rest].min() < brightest[rest].max():
            data = rest
    usual_low = float(np.percentile(_sample(darkest[data]), 0.1))
    usual_high = float(np.percentile(_sample(brightest[data]), 99.9))
    spread = usual_high - usual_low
    low, high = -_ceiling(-darkest, data, -usual_low, spread), _ceiling(brightest, data, usual_high, spread)
    shortfall = max(_noise(brightest, data) * 255 / _NOISE_LEVELS - (high - low), 0)
    return low - shortfall / 2, high + shortfall / 2


def _overlay(levels: np.ndarray, data: np.ndarray) -> np.ndarray:
    """(H, W) bool: a scale bar, caption or border, known as a patch of exactly the greatest value, with its edges."""
    plateau = data & (levels == levels[data].max())
    nothing = np.zeros_like(plateau)
    if plateau.sum() < _BLOBS * _BLOB_PIXELS:
        return nothing
    _, _, stats, centers = cv2.connectedComponentsWithStats(plateau.view(np.uint8))
    is_central = (np.abs(centers / plateau.shape[::-1] - 0.5) < 0.5 - _MARGIN).all(1)
    if (is_central & (stats[:, cv2.CC_STAT_AREA] >= _BLOB_PIXELS))[1:].sum() >= _BLOBS:
        return nothing
    with_edges = cv2.dilate(plateau.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    return nothing if are_islands(data & ~with_edges) else with_edges


def are_islands(mask: np.ndarray) -> bool:
    """Whether an (H, W) bool mask is separate objects, with the rest as their ground, and not one region."""
    areas = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)[2][1:, cv2.CC_STAT_AREA]
    return len(areas) > 2 and bool(areas.max() < areas.sum() / 2)


def _ceiling(levels: np.ndarray, data: np.ndarray, usual: float, spread: float) -> float:
    """The greatest value, unless a few lie so far above the `usual` top that they would crush all the others."""
    far = data & (levels > usual + 3 * spread)
    if not spread or not far.any():
        return float(levels[data].max())
    if cv2.erode(far.view(np.uint8), np.ones((2, 2), np.uint8), borderValue=0).any():
        return usual + spread  # small bright objects, which must stand out from the rest
    return float(levels[data & ~far].max())  # hot or dead pixels


def _noise(levels: np.ndarray, data: np.ndarray) -> float:
    """The standard deviation of pixel noise, from the median difference between neighbours."""
    both = data[:, 1:] & data[:, :-1]
    if not both.any():
        return 0
    differences = _sample(levels[:, 1:][both]) - _sample(levels[:, :-1][both])
    return float(np.median(np.abs(differences))) / (0.6745 * np.sqrt(2))


def _sample(values: np.ndarray) -> np.ndarray:
    return values[:: 1 + len(values) // _SAMPLE_PIXELS].astype(np.float64)
