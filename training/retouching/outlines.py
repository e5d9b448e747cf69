"""Moving a rough outline onto the object's true edge.

Each point of the outline may slide along its normal. The best places for all points together are a shortest path: on
strong edges, with the object's colours inside and the ground's outside, and with neighbours sliding alike. That keeps
the rough outline's shape where the picture says little, as with a grey coin on grey cloth.
"""

import math

import cv2
import numpy as np
from scipy import ndimage

from synthgen.common.compiling import compiled
from training.retouching.windows import blurred, distance_to, joined_to

REACH = 0.33  # of the object's size: how far a point may slide. Farther mends worse outlines, and reaches more clutter
_STEP = 0.5  # pixels between the places that are tried

# The terms of a point's cost. More of each: follows edges, follows colours, stays put, stays parallel to itself.
_EDGE, _COLOR, _STRAY, _BEND = 1.6, 3.0, 0.6, 0.25
_CLEAR_EDGE = 10.0  # levels over two pixels at which an edge counts half
_SOFT = 0.9  # how much of a wide edge is disregarded: more ignores shadows, and objects that are out of focus
_MOST_BEND = 3  # places from one point to the next

_BINS = 20  # of each axis of the colour histograms
_SHADOWS = 2.0  # the weight of shaded ground beside lit; more trims more shadow, and more of grey objects
_SHADES = 0.75, 0.6, 0.45, 0.3  # the ground's colours also count when they are this much darker, as in a shadow
_CERTAIN = 0.9  # a colour with this much evidence overrules the path, for tips and notches that it cannot follow


def snap(pixels: np.ndarray, rough: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The (h, w) bool mask of the object that `rough` roughly covers, in (h, w, 3) uint8 pixels.

    `others` marks its neighbours. The window must leave `REACH` of ground around it, where the picture has that.
    """
    size = math.sqrt(rough.sum())
    depth = distance_to(~np.pad(rough, 1))[1:-1, 1:-1]
    reach = max(REACH * min(size, 3 * float(depth.max())), 2)
    core = depth > min(0.35 * reach, 0.5 * depth.max())
    ground = distance_to(rough | others) > 0.35 * reach
    colors = blurred(pixels.astype(np.float32), 0.6)
    evidence, against_lit = _evidence(colors, core * depth**2, ground)
    evidence[others] = -1

    contours, _ = cv2.findContours(
        np.pad(rough, 1).view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=(-1, -1)
    )
    maps = np.dstack([colors, evidence])
    paths = [_slide(contour[:, 0], maps, depth, reach, size) for contour in contours if len(contour) > 7]
    # Drawn four times as large, since OpenCV fills every pixel that a polygon touches.
    large = np.zeros((4 * rough.shape[0], 4 * rough.shape[1]), np.uint8)
    cv2.fillPoly(large, [np.rint(4 * path + 1.5).astype(np.int32) for path in paths], 255)
    mask = cv2.resize(large, rough.shape[::-1], interpolation=cv2.INTER_AREA) > 150

    mask |= (blurred(evidence, 0.5) > _CERTAIN) & (distance_to(rough) < reach)
    plainly_ground = (blurred(against_lit, 0.7) < -_CERTAIN) & ~core
    mask &= ~joined_to(plainly_ground | ~mask, ~mask)
    mask = joined_to(mask & ~others, core)
    return mask if mask.sum() > 0.4 * rough.sum() else rough


def _evidence(colors: np.ndarray, sureness: np.ndarray, ground: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (h, w) float32 maps, 1 for a colour that only the object has and -1 for one that only the ground has.

    The first allows for shadows and the second does not. `sureness` weighs each pixel as a sample of the object.
    """
    core = sureness > 0
    if not ground.any():
        return np.zeros(core.shape, np.float32), np.zeros(core.shape, np.float32)
    axes = _color_axes(colors)
    sides = axes[core], axes[ground]
    middle = (sides[0].mean(0) + sides[1].mean(0)) / 2
    spread = np.sqrt(sum(np.square(side - middle).mean(0) for side in sides) / 2) + 3

    def cells(values: np.ndarray) -> np.ndarray:
        places = (((values - middle) / (7 * spread) + 0.5) * _BINS).clip(0, _BINS - 1).astype(int)
        return places @ [_BINS**2, _BINS, 1]

    def density(values: np.ndarray, blur: float, weights: np.ndarray | None = None) -> np.ndarray:
        counts = np.bincount(cells(values), weights, _BINS**3).astype(np.float32).reshape(_BINS, _BINS, _BINS)
        return ndimage.gaussian_filter(counts / counts.sum(), blur, mode="nearest").ravel()

    shaded = np.concatenate([_color_axes(colors[ground][::5] * shade) for shade in _SHADES])
    of_object = density(sides[0], 0.8, sureness[core])
    of_lit = density(sides[1], 0.8)
    of_ground = of_lit + _SHADOWS * density(shaded, 1.2)  # shadows are tinted, hence more blur
    # A colour that neither has, such as a dark or shining rim's, is more likely the object's.
    unseen = 0.1 / _BINS**3
    cell = cells(axes)
    first, second = ((of_object - other + unseen) / (of_object + other + 2 * unseen) for other in (of_ground, of_lit))
    return first[cell], second[cell]


def _color_axes(rgb: np.ndarray) -> np.ndarray:
    """Brightness, and two axes of hue that shade changes little, in about the same unit."""
    red, green, blue = np.moveaxis(rgb, -1, 0)
    grey = (red + green + blue) / 3
    gain = 128 / (grey + 25)
    return np.stack([grey, (red - green) * gain, (blue - grey) * gain], -1)


def _slide(contour: np.ndarray, maps: np.ndarray, depth: np.ndarray, reach: float, size: float) -> np.ndarray:
    """The (N, 2) new x, y of a closed contour's points. `maps` is (h, w, 4): colours, then their evidence."""
    smoothing = min(1 + size / 50, len(contour) / 16)
    points = ndimage.gaussian_filter1d(contour.astype(np.float32), smoothing, axis=0, mode="wrap")
    along = ndimage.gaussian_filter1d(points, smoothing, axis=0, order=1, mode="wrap")
    outwards = along[:, ::-1] * [-1, 1] / np.maximum(np.hypot(*along.T), 1e-6)[:, None]
    steps = math.ceil(reach / _STEP)
    offsets = np.arange(-steps, steps + 1) * _STEP
    x, y = np.moveaxis(points[:, None] + (offsets[:, None] + 0.5) * outwards[:, None], 2, 0).astype(np.float32)
    profiles = cv2.remap(maps, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    # Measured along the outline too, so that a true edge adds up and grain cancels.
    colors = ndimage.gaussian_filter1d(profiles[..., :3], smoothing, axis=0, mode="wrap")
    change = np.linalg.norm(np.gradient(colors, _STEP / 2, axis=1), axis=2) / math.sqrt(3)
    enclosed = np.cumsum(profiles[..., 3], axis=1) * _STEP / reach
    # A shadow's edge is wide, and an object's is not.
    change = (change - _SOFT * ndimage.gaussian_filter1d(change, 2.5 / _STEP, axis=1)).clip(0)
    cost = -_EDGE * change / (change + _CLEAR_EDGE) - _COLOR * enclosed + _STRAY * np.abs(offsets) / reach
    # In a thin part, a point must not slide past the middle.
    deepest = cv2.remap(depth, x, y, cv2.INTER_LINEAR).max(1, keepdims=True)
    cost += 10 * (-offsets > 0.7 * deepest)
    # Where the picture's edge cuts the object, the outline stays there.
    on_border = ((contour == 0) | (contour == np.array(depth.shape[::-1]) - 1)).any(1)
    cost[on_border] = offsets < 1

    lap = len(points) // 3  # the path runs a third of a lap too far at both ends, so that it closes
    chosen = _cheapest_path(np.concatenate([cost[-lap:], cost, cost[:lap]]))[lap:-lap]
    moves = ndimage.gaussian_filter1d(offsets[chosen], smoothing / 2, mode="wrap")
    return points + (moves[:, None] + 0.5) * outwards


@compiled
def _cheapest_path(cost: np.ndarray) -> np.ndarray:
    """A column for each row of (N, K) costs, by Viterbi's algorithm."""
    rows, columns = cost.shape
    total, came_from = cost.copy(), np.zeros((rows, columns), np.int64)
    for row in range(1, rows):
        for column in range(columns):
            least = np.inf
            for before in range(max(column - _MOST_BEND, 0), min(column + _MOST_BEND + 1, columns)):
                offered = total[row - 1, before] + _BEND * (column - before) ** 2
                if offered < least:
                    least, came_from[row, column] = offered, before
            total[row, column] += least
    path = np.zeros(rows, np.int64)
    path[-1] = total[-1].argmin()
    for row in range(rows - 1, 0, -1):
        path[row - 1] = came_from[row, path[row]]
    return path
