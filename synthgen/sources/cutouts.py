"""Lifting an object out of its picture, with no trace of the old background along its edge."""

from pathlib import Path

import cv2
import numpy as np
from pycocotools import mask as coco_mask

from synthgen.common.coco import read_annotated
from synthgen.common.drawing import shrink_to
from synthgen.common.reading import read_pixels
from synthgen.sources.catalog import Record


def load_cutout(record: Record, longest: int) -> np.ndarray:
    """(H, W, 4) uint8, cropped to the object, its colours carried on outwards under the transparent part."""
    if record.rle:
        rgb = read_annotated(Path(record.path), record.frame, use_profile=False)
        rle = {"size": list(record.frame), "counts": record.rle}
        x, y, width, height = (int(value) for value in coco_mask.toBbox(rle))
        window = np.s_[y : y + height, x : x + width]
        rgba = np.dstack([rgb[window], coco_mask.decode(rle)[window] * np.uint8(255)])
        # A polygon drawn by hand runs a pixel or two outside the object.
        doubt = 2 if min(width, height) > 40 else 1
    else:
        rgba = read_pixels(Path(record.path))
        if record.is_turned:
            rgba = _upright(rgba, longest)
        x, y, width, height = cv2.boundingRect((rgba[..., 3] >= 128).view(np.uint8))
        rgba, doubt = rgba[y : y + height, x : x + width], 0
    alpha = np.ascontiguousarray(rgba[..., 3])
    clean = _spread_inner_colors(rgba, doubt)
    clean[..., 3] = cv2.GaussianBlur(alpha, (3, 3), 0.7, borderType=cv2.BORDER_CONSTANT) if record.rle else alpha
    return shrink_to(clean, longest)


def _upright(rgba: np.ndarray, longest: int) -> np.ndarray:
    """Turned so that its long side is vertical."""
    x, y, width, height = cv2.boundingRect(rgba[..., 3])
    rgba = rgba[y : y + height, x : x + width]
    # Resampling mixes in the colours under the transparent part, so those must be the object's own.
    rgba = shrink_to(np.dstack([_spread_inner_colors(rgba, 0)[..., :3], rgba[..., 3]]), 2 * longest)
    center, (width, height), degrees = cv2.minAreaRect(cv2.findNonZero(rgba[..., 3] // 128))
    if width > height:
        width, height, degrees = height, width, degrees + 90
    size = np.array([round(width) + 4, round(height) + 4])
    turn = cv2.getRotationMatrix2D(center, degrees, 1)
    turn[:, 2] += (size - 1) / 2 - center
    colors = cv2.warpAffine(rgba[..., :3], turn, size.tolist(), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.dstack([colors, cv2.warpAffine(rgba[..., 3], turn, size.tolist(), flags=cv2.INTER_CUBIC)])


def _spread_inner_colors(rgba: np.ndarray, doubt: int) -> np.ndarray:
    """Each pixel takes the nearest that is surely the object's: `doubt` pixels along the edge are not."""
    alpha = rgba[..., 3]
    solid = (alpha >= 0.95 * alpha.max()).view(np.uint8)
    core = cv2.erode(solid, np.ones((2 * doubt + 1,) * 2, np.uint8), borderValue=0)
    core = core if core.any() else solid
    # Only a rim is suspect: a wide translucent area, or a thin limb, keeps its own colours.
    rim = cv2.dilate(core, np.ones((7, 7), np.uint8))
    trusted = core | ((alpha > 16) & (rim == 0))
    _, nearest = cv2.distanceTransformWithLabels(1 - trusted, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)
    packed = np.ascontiguousarray(rgba).view(np.uint32)[..., 0]  # one number a pixel is quicker to gather
    return packed[trusted > 0].take(nearest - 1).view(np.uint8).reshape(rgba.shape)
