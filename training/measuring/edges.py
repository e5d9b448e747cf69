"""Moving outlines onto the picture's own edges.

A network's outline may be a pixel off, which is a tenth of the area of an object 40 px across. Where an object stands
clearly on an even ground, the picture says exactly where its edge is: half way between the two colours.
"""

from collections.abc import Container

import cv2
import numpy as np

# How far an outline may be off: this share of the object's half width, and at least this many pixels.
_SLACK, _LEAST_SLACK = 0.1, 2.0
# How much the colours on either side may vary, as a share of their difference. More mends noisier edges, and also
# lets shadows and texture bite into outlines that were right.
_MOST_UNEVENNESS = 0.15
_LEAST_CONTRAST = 12  # levels of 255
_LEAST_SAMPLE = 4  # pixels on either side


def snap_to_edges(labels: np.ndarray, image: np.ndarray, settled: Container[int] = ()) -> np.ndarray:
    """A copy of the (H, W) label map of an (H, W, 3) uint8 picture. Objects without a clear edge stay as they are.

    No object takes pixels from another, or loses all of its own. The labels in `settled` are not changed.
    """
    from synthgen.common.label_maps import measure  # importing Numba would slow a command that only counts

    snapped = labels.copy()
    stats = measure(labels, int(labels.max(initial=0)))[1:].tolist()
    for label, (left, top, right, bottom, area) in enumerate(stats, 1):
        if area and label not in settled:
            margin = int(3 * max(_SLACK * min(right - left, bottom - top) / 2, _LEAST_SLACK)) + 1
            window = np.s_[max(top - margin, 0) : bottom + margin, max(left - margin, 0) : right + margin]
            _snap(snapped[window], label, image[window])
    return snapped


def _snap(labels: np.ndarray, label: int, image: np.ndarray) -> None:
    own, ground = labels == label, labels == 0
    if not ground.any():
        return
    depth = _distance_from(~own)
    slack = max(_SLACK * float(depth.max()), _LEAST_SLACK)
    height = _distance_from(own)
    inner = (depth > slack) & (depth <= 2.5 * slack)
    outer = (height <= 2.5 * slack) & (_distance_from(~ground) > slack)  # clear of the neighbours' edges too
    if min(np.count_nonzero(inner), np.count_nonzero(outer)) < _LEAST_SAMPLE:
        return
    (color, spread), (ground_color, ground_spread) = (
        cv2.meanStdDev(image, mask=side.view(np.uint8)) for side in (inner, outer)
    )
    step = (color - ground_color).ravel()
    contrast = np.linalg.norm(step)
    if (
        contrast < _LEAST_CONTRAST
        or np.linalg.norm([spread, ground_spread], axis=1).max() > _MOST_UNEVENNESS * contrast
    ):
        return
    undecided = (own | ground) & (np.maximum(depth, height) <= 2 * slack)
    is_object = (image[undecided] - ground_color.ravel()) @ step > contrast**2 / 2
    labels[undecided] = is_object * label


def _distance_from(mask: np.ndarray) -> np.ndarray:
    """(h, w) float32 pixels to the nearest true one."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 5)
