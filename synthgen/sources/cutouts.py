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
        x, y, width, height = cv2.boundingRect((rgba[..., 3] >= 128).view(np.uint8))
        rgba, doubt = rgba[y : y + height, x : x + width], 0
    alpha = np.ascontiguousarray(rgba[..., 3])
    clean = _spread_inner_colors(rgba, doubt)
    clean[..., 3] = cv2.GaussianBlur(alpha, (3, 3), 0.7, borderType=cv2.BORDER_CONSTANT) if record.rle else alpha
    return shrink_to(clean, longest)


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
