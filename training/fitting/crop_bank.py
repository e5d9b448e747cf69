"""Random crops for the decoder, and its losses on them. Pretraining and single-image training share both."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from synthgen.common import draws
from synthgen.common.drawing import resize
from synthgen.common.draws import Rng
from training.config import CropsConfig
from training.fitting.losses import exemplar_loss, location_loss, reconstruction_loss
from training.networks.decoder import Decoder
from training.networks.device import device
from training.scene.renderer import Raster

_MOST_CACHED = 20_000
_LOCATION_WEIGHT = 0.05


@dataclass(frozen=True)
class Crop:
    pixels: np.ndarray  # (S, S, 3) uint8
    points: np.ndarray  # (N, 2) the objects' centres, as fractions of the side
    box: np.ndarray | None  # one exemplar that lies whole in the crop, likewise


def random_crop(rng: Rng, image: np.ndarray, span: float, side: int, points: np.ndarray, boxes: np.ndarray) -> Crop:
    """A square of `span` pixels at any angle, on the image as far as it fits, resized to `side`."""
    angle = rng.random() * 2 * math.pi
    cos, sin = math.cos(angle), math.sin(angle)
    half = np.array(image.shape[1::-1]) / 2
    middle = half + rng.uniform(-1, 1, 2) * (half - span / 2).clip(0)
    turn = np.array([[cos, sin], [-sin, cos]]) / span
    drawn = max(side, min(round(span), 2 * side))
    to_crop = np.column_stack([turn, 0.5 - turn @ (middle - 0.5)]) * drawn - [0, 0, 0.5]
    outside = np.median(image[:: max(len(image) // 32, 1), ::8], (0, 1)).tolist()
    pixels = resize(cv2.warpAffine(image, to_crop, (drawn, drawn), borderValue=outside), side, side)
    places = (points - middle) @ turn.T + 0.5
    centers, sides = ((boxes[:, :2] + boxes[:, 2:]) / 2 - middle) @ turn.T + 0.5, boxes[:, 2:] - boxes[:, :2]
    reach = np.sqrt(sides**2 @ (turn**2).T) / 2
    turned = np.hstack([centers - reach, centers + reach])
    whole = turned[(np.abs(turned - 0.5) < 0.55).all(1)]
    box = whole[draws.integer(rng, (0, len(whole) - 1))] if len(whole) else None
    return Crop(pixels, places[(np.abs(places - 0.5) < 0.5).all(1)], box)


@dataclass(frozen=True)
class Seen:
    """A crop after the frozen backbone."""

    features: Tensor
    target: Tensor  # (3, R, R) at the rendering resolution
    points: Tensor
    box: np.ndarray | None


class Bank:
    """Crop number k, made and passed through the backbone only the first time that it is asked for."""

    def __init__(self, model: Decoder, make: Callable[[int], Crop], size: int) -> None:
        self.model, self.make, self.size = model, make, size
        self._seen: dict[int, Seen] = {}

    def __call__(self, keys: list[int]) -> list[Seen]:
        if self.size > _MOST_CACHED:
            self._seen.clear()
        if crops := {key: self.make(key) for key in keys if key not in self._seen}:
            side = self.model.config.render_size
            features = self.model.features(
                torch.from_numpy(np.stack([crop.pixels for crop in crops.values()])).to(device())
            )
            for (key, crop), tokens in zip(crops.items(), features, strict=True):
                target = torch.from_numpy(resize(crop.pixels, side, side)).to(device()).permute(2, 0, 1) / 255
                self._seen[key] = Seen(tokens, target, torch.tensor(crop.points, dtype=torch.float32), crop.box)
        return [self._seen[key] for key in keys]


def crop_losses(
    model: Decoder, crops: list[Seen], config: CropsConfig, *, shared: bool, knots: int
) -> dict[str, Tensor]:
    """With `shared`, the crops are of one image and get one prototype. One knot means no appearance."""
    target, side = torch.stack([crop.target for crop in crops]), model.config.render_size
    predicted = model(torch.stack([crop.features for crop in crops]))
    drawn = model.generator(predicted.code.mean(0, keepdim=True) if shared else predicted.code, knots)
    if side < 96:  # elements are then far smaller than the prototype, and would alias
        drawn = F.avg_pool2d(drawn.flatten(0, 1), 2).unflatten(0, drawn.shape[:2])
    prototypes, elements = list(drawn.expand(-1, max(knots, 2), -1, -1, -1)), predicted.elements(side, shared)
    background = predicted.background[..., None, None].expand_as(target)
    canvas = torch.arange(len(crops)).repeat_interleave(model.config.queries)
    # Unclipped, a faint element in impossible colours does as well as a solid one and costs less, so all of them fade.
    clip = not config.location_loss  # which holds presence up by itself
    picture = Raster(elements, side, side, canvas, len(crops)).render(prototypes, elements, background, clip=clip)
    losses = {"reconstruction": reconstruction_loss(picture, target, config)}
    if config.location_loss:
        losses["location"] = _LOCATION_WEIGHT * location_loss(
            predicted.center, predicted.logits, [crop.points for crop in crops]
        )
    else:
        losses["sparsity"] = config.sparsity * elements.presence.mean()
    if config.exemplar_loss and (shown := [index for index, crop in enumerate(crops) if crop.box is not None]):
        boxes = target.new_tensor(np.array([crop.box for crop in crops if crop.box is not None]))
        distance = (predicted.center[shown] - (boxes[:, None, :2] + boxes[:, None, 2:]) / 2).norm(dim=2)
        best = (distance - 0.05 * predicted.logits[shown].sigmoid()).argmin(1) + boxes.new_tensor(
            shown
        ).long() * model.config.queries
        single = replace(elements[best], presence=boxes.new_ones(len(shown)))
        alone = Raster(single, side, side, torch.arange(len(shown)), len(shown)).render(
            prototypes, single, background[shown], clip=clip
        )
        losses["exemplar"] = 0.3 * exemplar_loss(alone, target[shown], boxes * side, predicted.logits.flatten()[best])
    return losses
