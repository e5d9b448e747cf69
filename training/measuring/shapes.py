"""The size and shape of each object's mask.

scikit-image's regionprops is not used here: its perimeters are 5% off on discs or else on squares, it takes no
oblong pixels for them, and its solidity is below 1 for convex shapes.
"""

import math

import cv2
import numpy as np

from synthgen.common.polygons import edge_rings
from synthgen.common.rasters.calibration import PixelSize
from training.measuring.counted import Counted, object_masks

COLUMNS = (
    "x",
    "y",
    "area",
    "diameter",
    "perimeter",
    "major_axis",
    "minor_axis",
    "orientation",
    "eccentricity",
    "solidity",
)
# In pixels. Less leaves stairs in slanted edges, which lengthen them; more cuts across real curves.
_STAIR_TOLERANCE = 0.8


def measure_shapes(found: Counted, pixel: PixelSize) -> dict[str, np.ndarray]:
    """An (N,) array for each of `COLUMNS`, in the unit of `pixel`. docs/measure.md defines them."""
    sides = np.array([pixel.width, pixel.height])
    rows = [_measure(mask, corner, sides) for mask, corner in object_masks(found)]
    return dict(zip(COLUMNS, np.reshape(rows, (-1, len(COLUMNS))).T, strict=True))


def _measure(mask: np.ndarray, corner: np.ndarray, sides: np.ndarray) -> tuple[float, ...]:
    moments = cv2.moments(mask.view(np.uint8), binaryImage=True)
    pixels, (width, height) = moments["m00"], sides.tolist()
    x = (corner[0] + moments["m10"] / pixels + 0.5) * width
    y = (corner[1] + moments["m01"] / pixels + 0.5) * height
    area = pixels * width * height
    diameter = 2 * math.sqrt(area / math.pi)
    perimeter = max(_outline_length(mask, sides), math.pi * diameter)  # a speck's outline may simplify to nothing

    # A pixel is a square, not a point, and so adds 1/12 to the variance along each axis.
    across = (moments["mu20"] / pixels + 1 / 12) * width**2
    down = (moments["mu02"] / pixels + 1 / 12) * height**2
    slant = moments["mu11"] / pixels * width * height
    mean, half_gap = (across + down) / 2, math.hypot((across - down) / 2, slant)
    major, minor = 4 * math.sqrt(mean + half_gap), 4 * math.sqrt(max(mean - half_gap, 0))
    degrees = math.degrees(math.atan2(-2 * slant, across - down)) / 2  # negated, since y points down
    orientation = round(degrees, 3) % 180
    eccentricity = math.sqrt(1 - (minor / major) ** 2)
    return x, y, area, diameter, perimeter, major, minor, orientation, eccentricity, pixels / _hull_pixels(mask)


def _outline_length(mask: np.ndarray, sides: np.ndarray) -> float:
    """Along the middles of the pixels' edges, with the stairs taken out, around every piece and hole."""
    length, half_sides = 0.0, sides / sides.max() / 2
    for piece in edge_rings(mask, every_corner=True):
        for ring in piece:
            middles = ((ring + np.roll(ring, 1, axis=0)) * half_sides).astype(np.float32)
            length += cv2.arcLength(cv2.approxPolyDP(middles, _STAIR_TOLERANCE, closed=True), closed=True)
    return length * float(sides.max())


def _hull_pixels(mask: np.ndarray) -> float:
    """How many pixels have their centres in the convex hull of the mask's, by Pick's theorem."""
    hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))).reshape(-1, 2)
    steps = hull - np.roll(hull, 1, axis=0)
    on_outline = np.gcd(steps[:, 0], steps[:, 1]).sum()
    return cv2.contourArea(hull) + on_outline / 2 + 1
