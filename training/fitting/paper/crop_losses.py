"""The decoder's losses on a batch of crops. Pretraining and single-image training share them."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.config import CropsConfig
from training.fitting.paper.crop_bank import EncodedCrop
from training.fitting.paper.losses import PRESENCE_BONUS, exemplar_loss, location_loss, reconstruction_loss
from training.fitting.patches import as_floats
from training.networks.decoder import Decoder, Prediction
from training.scene.elements import Elements
from training.scene.renderer import Raster

# Beside the reconstruction's weight of 1. More of either gives better counts and a worse picture.
_LOCATION_WEIGHT = 0.05
_EXEMPLAR_WEIGHT = 0.3
_SHARP_SIDE = 96  # pixels; on smaller renderings, elements are so much smaller than the prototype that they would alias


def clips_colors(config: CropsConfig) -> bool:
    """Whether elements' colours are held to 0-1 while the decoder learns.

    Unclipped, a faint element in impossible colours does as well as a solid one and costs less, so all of them fade.
    The location loss holds presence up by itself.
    """
    return not config.location_loss


def predicted_elements(predicted: Prediction, side: float, shared: bool) -> Elements:
    """Crop after crop, for crops of `side` pixels. With `shared` all show prototype 0, or else their own crop's."""
    crops, queries = predicted.logits.shape
    crop = torch.arange(crops, device=predicted.logits.device).repeat_interleave(queries)
    return Elements(
        prototype=torch.zeros_like(crop) if shared else crop,
        center=(predicted.center * side).flatten(0, 1),
        inverse=(predicted.inverse / side).flatten(0, 1),
        color=predicted.color.flatten(0, 1),
        appearance=predicted.appearance.flatten(),
        presence=predicted.logits.sigmoid().flatten(),
    )


def crop_losses(
    model: Decoder, crops: list[EncodedCrop], config: CropsConfig, *, shared: bool, knots: int
) -> dict[str, Tensor]:
    """Weighted scalars by name. With `shared`, the crops get one prototype. One knot means no appearance."""
    side, queries, clip = model.config.render_size, model.config.queries, clips_colors(config)
    target = torch.stack([crop.target for crop in crops])
    predicted = model(torch.stack([crop.features for crop in crops]))
    code = predicted.code.mean(0, keepdim=True) if shared else predicted.code
    prototypes = _prototypes(model, code, knots)
    elements = predicted_elements(predicted, side, shared)
    background = predicted.background[..., None, None].expand_as(target)

    canvas = torch.arange(len(crops)).repeat_interleave(queries)
    picture = Raster(elements, side, side, canvas, len(crops)).render(prototypes, elements, background, clip=clip)
    losses = {"reconstruction": reconstruction_loss(picture, target, config)}
    if config.location_loss:
        points = [crop.points for crop in crops]
        losses["location"] = _LOCATION_WEIGHT * location_loss(predicted.center, predicted.logits, points)
    else:
        losses["sparsity"] = config.sparsity * elements.presence.mean()

    shown = [index for index, crop in enumerate(crops) if crop.box is not None]
    if config.exemplar_loss and shown:
        boxes = as_floats(np.array([crops[index].box for index in shown])).to(target.device)
        best = _nearest_elements(predicted, shown, boxes)
        single = replace(elements[best], presence=boxes.new_ones(len(shown)))
        raster = Raster(single, side, side, torch.arange(len(shown)), len(shown))
        alone = raster.render(prototypes, single, background[shown], clip=clip)
        logits = predicted.logits.flatten()[best]
        losses["exemplar"] = _EXEMPLAR_WEIGHT * exemplar_loss(alone, target[shown], boxes * side, logits)
    elif config.exemplar_loss:
        losses["exemplar"] = target.new_zeros(())  # the training loop expects the same names from every batch
    return losses


def _prototypes(model: Decoder, code: Tensor, knots: int) -> list[Tensor]:
    """A prototype for each of the (P, WIDTH) codes, as the renderer takes them: with at least two knots."""
    drawn = model.generator(code, knots)
    if model.config.render_size < _SHARP_SIDE:
        drawn = F.avg_pool2d(drawn.flatten(0, 1), 2).unflatten(0, drawn.shape[:2])
    return list(drawn.expand(-1, max(knots, 2), -1, -1, -1))


def _nearest_elements(predicted: Prediction, shown: list[int], boxes: Tensor) -> Tensor:
    """For each of the `shown` crops, the index among all elements of the one nearest to the middle of its box."""
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    distance = (predicted.center[shown] - middles[:, None]).norm(dim=2)
    query = (distance - PRESENCE_BONUS * predicted.logits[shown].sigmoid()).argmin(1)
    return query + query.new_tensor(shown) * predicted.logits.shape[1]
