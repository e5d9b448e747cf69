"""Random crops for the decoder, with their frozen features. Pretraining and single-image training share them."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from synthgen.common import draws
from synthgen.common.drawing import resize
from synthgen.common.draws import Rng
from training.fitting.patches import as_channels, as_floats
from training.networks.decoder import Decoder
from training.networks.device import device

_MOST_CACHED = 20_000  # crops; each saves a pass of the backbone, and holds 0.2 MB at the default sizes
_OVERHANG = 0.05  # of the crop's side: an exemplar that sticks out by less still counts as whole


@dataclass(frozen=True)
class Crop:
    pixels: np.ndarray  # (S, S, 3) uint8
    points: np.ndarray  # (N, 2) x, y of the objects' centres, as fractions of the side
    box: np.ndarray | None  # (4,) x0, y0, x1, y1 of one exemplar that lies whole in the crop, likewise


def random_crop(rng: Rng, image: np.ndarray, span: float, side: int, points: np.ndarray, boxes: np.ndarray) -> Crop:
    """A square of `span` pixels at any angle, on the image as far as it fits, resized to `side`.

    The (N, 2) `points` and the (E, 4) `boxes` are in the pixels of the (H, W, 3) uint8 `image`.
    """
    height, width = image.shape[:2]
    angle = rng.random() * 2 * math.pi
    half = np.array([width, height]) / 2
    middle = half + rng.uniform(-1, 1, 2) * (half - span / 2).clip(0)
    cos, sin = math.cos(angle), math.sin(angle)
    turn = np.array([[cos, sin], [-sin, cos]]) / span  # from an offset in pixels to one in crop sides

    # Warping does not filter, so it draws up to twice as large, and resizing does the rest.
    drawn = max(side, min(round(span), 2 * side))
    # OpenCV puts pixel centres at whole coordinates, where ours are at halves.
    to_crop = np.column_stack([turn, 0.5 - turn @ (middle - 0.5)]) * drawn - [0, 0, 0.5]
    usual_color = np.median(image[:: max(height // 32, 1), ::8], (0, 1)).tolist()
    pixels = resize(cv2.warpAffine(image, to_crop, (drawn, drawn), borderValue=usual_color), side, side)

    places = (points - middle) @ turn.T + 0.5
    inside = (np.abs(places - 0.5) < 0.5).all(1)

    # A turned box is the box around the ellipse that the upright one holds.
    centers = ((boxes[:, :2] + boxes[:, 2:]) / 2 - middle) @ turn.T + 0.5
    sides = boxes[:, 2:] - boxes[:, :2]
    reach = np.sqrt(sides**2 @ (turn**2).T) / 2
    turned = np.hstack([centers - reach, centers + reach])
    whole = turned[(np.abs(turned - 0.5) < 0.5 + _OVERHANG).all(1)]
    box = whole[draws.integer(rng, (0, len(whole) - 1))] if len(whole) else None
    return Crop(pixels, places[inside], box)


@dataclass(frozen=True)
class EncodedCrop:
    """A crop after the frozen backbone."""

    features: Tensor  # (tokens, C), on the device
    target: Tensor  # (3, R, R) in 0-1 at the rendering resolution, on the device
    points: Tensor  # as in `Crop`
    box: np.ndarray | None


class CropBank:
    """`size` numbered crops, each made and passed through the backbone only the first time that it is asked for."""

    def __init__(self, model: Decoder, make: Callable[[int], Crop], size: int) -> None:
        self.model, self.make, self.size = model, make, size
        self._encoded: dict[int, EncodedCrop] = {}

    def __call__(self, keys: list[int]) -> list[EncodedCrop]:
        if self.size > _MOST_CACHED:
            self._encoded.clear()
        new = {key: self.make(key) for key in keys if key not in self._encoded}
        if new:
            self._encode(new)
        return [self._encoded[key] for key in keys]

    def _encode(self, crops: dict[int, Crop]) -> None:
        side = self.model.config.render_size
        pixels = torch.from_numpy(np.stack([crop.pixels for crop in crops.values()]))
        features = self.model.features(pixels.to(device()))
        for (key, crop), tokens in zip(crops.items(), features, strict=True):
            target = as_channels(resize(crop.pixels, side, side), device())[0]
            self._encoded[key] = EncodedCrop(tokens, target, as_floats(crop.points), crop.box)
