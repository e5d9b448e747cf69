"""A raster as 8-bit sRGB, the way a viewer shows it."""

import cv2
import numpy as np
from PIL import Image

from synthgen.common.rasters.profiles import to_srgb
from synthgen.common.rasters.raster import Raster
from synthgen.common.rasters.tones import are_islands, to_eight_bits

_BACKDROPS = (255, 0, 128)  # greys, in the order of preference
_LEAST_CONTRAST = 48  # levels of 255 by which an object's edge must differ from the backdrop to be seen
_MOST_LOST = 0.02  # the share of all edges that may be less distinct; one pale object in 50 is enough to matter
_LEAST_GROUND = 0.25  # a smaller transparent share around one region is a photo's border, not the objects' ground


def show(raster: Raster) -> np.ndarray:
    """(H, W, 3) uint8 RGB, or (H, W, 4) if the raster has alpha."""
    alpha = None if raster.alpha_band is None else _opacity(raster.values[..., raster.alpha_band])
    if raster.palette is not None:
        colors = raster.palette_colors()
    elif raster.color_bands == (0, 1, 2):
        colors = raster.values[..., :3]  # a view, which spares every photo a copy
    else:
        colors = raster.values[..., raster.color_bands]
    valid = raster.valid
    if colors.dtype.kind == "f":
        valid = np.isfinite(colors).all(2) & (True if valid is None else valid)
    if raster.premultiplied and alpha is not None:
        straight = colors * (255 / alpha.clip(1)[..., None])
        colors = straight.round().clip(0, 255).astype(np.uint8) if colors.dtype == np.uint8 else straight

    if colors.dtype != np.uint8:
        data = np.ones(colors.shape[:2], bool) if valid is None else valid
        colors = to_eight_bits(colors, data if alpha is None else data & (alpha > 0))
    elif raster.bits < 8 and raster.palette is None:
        colors = (colors * (255 / (2**raster.bits - 1))).round().astype(np.uint8)
    if raster.white_is_zero:
        colors = 255 - colors
    rgb = to_srgb(colors if colors.shape[2] == 3 else np.repeat(colors, 3, axis=2), raster.profile)
    if valid is not None and valid.any() and not valid.all():
        rgb = _fill_no_data(rgb, valid)
    return np.array(rgb if alpha is None else np.dstack([rgb, alpha]), order="C")


def flatten(pixels: np.ndarray) -> np.ndarray:
    """(H, W, 3) uint8 from RGB or RGBA. Transparency is shown as white, unless objects would vanish on that."""
    if pixels.shape[2] == 3:
        return pixels
    solid = pixels[..., 3] > pixels[..., 3].max() // 2
    is_ground = not solid.all() and (solid.mean() < 1 - _LEAST_GROUND or are_islands(solid))
    grey = _backdrop(pixels[..., :3], solid) if is_ground else 255
    backdrop = Image.new("RGBA", pixels.shape[1::-1], (grey, grey, grey, 255))
    return np.array(Image.alpha_composite(backdrop, Image.fromarray(pixels)).convert("RGB"))


def _opacity(alpha: np.ndarray) -> np.ndarray:
    """As uint8. Deeper alpha may use only some of its bits, so its greatest value is taken as opaque."""
    if alpha.dtype == np.uint8:
        return alpha
    shares = np.nan_to_num(alpha.astype(np.float32)).clip(0)
    return (shares * (255 / (shares.max() or 1))).round().astype(np.uint8)


def _fill_no_data(rgb: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Gaps take the picture's median colour, unless only the objects are data and the gaps are their ground."""
    fill = _backdrop(rgb, valid) if are_islands(valid) else np.median(rgb[valid], axis=0)
    return np.where(valid[..., None], rgb, np.asarray(fill, np.uint8))


def _backdrop(rgb: np.ndarray, objects: np.ndarray) -> int:
    """The grey against which the edges of the (H, W) bool `objects` can be seen."""
    inner = cv2.erode(objects.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
    edges = rgb[objects & ~inner].astype(np.int16)
    if not len(edges):
        return _BACKDROPS[0]
    lost = {grey: (np.abs(edges - grey).max(1) < _LEAST_CONTRAST).mean() for grey in _BACKDROPS}
    return min(_BACKDROPS, key=lambda grey: max(lost[grey], _MOST_LOST))
