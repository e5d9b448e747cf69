"""The paper's fit: a curriculum on random crops, a sliding window, selection and refinement."""

import itertools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from tqdm import tqdm

from synthgen.common import draws
from synthgen.common.drawing import resize
from training.config import CropsConfig
from training.fitting.objects import Objects, mask_moments
from training.fitting.paper.crop_bank import Crop, CropBank, random_crop
from training.fitting.paper.crop_losses import clips_colors, crop_losses, predicted_elements
from training.fitting.paper.losses import reconstruction_loss
from training.fitting.paper.merging import merge_parts
from training.fitting.patches import as_channels, zoomed
from training.fitting.refinement import Refinement
from training.fitting.selection import Verdict, select
from training.networks.decoder import Decoder, Prediction, load_decoder
from training.networks.device import device
from training.networks.seeding import seeded
from training.scene.elements import Elements
from training.scene.renderer import Raster

_STAGES = "background", "prototype", "appearance"  # of the curriculum; each adds to what the one before learns
_KNOTS = 6  # appearances at which the prototype is drawn; more follow the network more closely, and take longer
_UNIFORM_PRIOR = 0.15, 1.0  # crop side over the image's shorter side, when nothing says how large the objects are
_SPANS = 1024  # crop sides that are drawn beforehand, so that the sliding window can take their mean
_SMALLEST_SPAN = 8  # pixels
_WINDOW_BATCH = 16  # windows through the network at once: speed against memory
_PLACEMENT_PACE = 4  # an element's own parameters are refined this much faster than the prototype network
_MOST_WARP = 0.25  # any more, and refinement stretches elements over their neighbours and the ground
_WHOLE_PIXELS = 70_000  # selection and refinement work at about this size, unless objects are tiny: detail against time
_SHARP_REACH = 20  # pixels; elements that reach less far would alias, and see the prototype at half its resolution


def fit_crops(
    image: np.ndarray,
    exemplars: np.ndarray,
    located: Objects | None,
    config: CropsConfig,
    weights: str | Path | None,
    progress: bool,
) -> tuple[Tensor, Elements]:
    """One (knots, 4, 64, 64) prototype and its elements, on the CPU, for an (H, W, 3) uint8 image.

    The (E, 4) `exemplars` give the scale; the `located` objects matter only with the location loss.
    """
    height, width = image.shape[:2]
    masks = mask_moments(located.labels, image, len(located)) if located else None
    points = masks.center if masks else np.zeros((0, 2))
    with seeded():
        model = load_decoder(weights)
        if not config.pretrained:
            model = Decoder(model.config)
    model.to(device())
    spans = _spans(image, exemplars, config)

    def make(key: int) -> Crop:
        side = model.config.input_size
        if config.whole_image:
            return Crop(resize(image, side, side), points / (width, height), None)
        return random_crop(draws.stream("crop", key), image, spans[key % len(spans)], side, points, exemplars)

    steps = sum(config.steps) + config.refine_steps
    with tqdm(total=steps, desc="fit", unit="step", disable=None if progress else True) as bar:
        _curriculum(model, CropBank(model, make, 1 if config.whole_image else config.bank), config, bar)
        window = (width, height) if config.whole_image else _window(image, spans, config)
        candidates, code, color = _slide(model, image, window, config)
        knots = _draw(model, code, config).detach()
        if clips_colors(config):
            candidates = _with_clipped_mean_colors(candidates, knots)
        counted = np.zeros(len(candidates), bool)
        if located and masks and config.location_loss and config.merge_parts:
            candidates, counted = merge_parts(candidates, knots, located.labels, masks)

        # Objects stay at least as large as they were in the crops' renderings.
        zoom = max(math.sqrt(_WHOLE_PIXELS / (height * width)), model.config.render_size / spans.mean())
        pixels, (zoom_x, zoom_y) = zoomed(image, min(zoom, 1))
        target = as_channels(pixels, device())
        candidates = candidates.resized((zoom_x, zoom_y))
        kept = _select(knots, candidates, counted, target, _flat(color, target), config)
        elements = _refine(model, candidates[kept], code, color, target, config, bar)
    return _draw(model, code, config).detach().cpu(), elements.resized((1 / zoom_x, 1 / zoom_y))


def _spans(image: np.ndarray, exemplars: np.ndarray, config: CropsConfig) -> np.ndarray:
    """Crop sides in pixels, such that an object's shorter side is `object_share` of the crop's."""
    rng, limit = draws.stream("spans"), min(image.shape[:2])
    if config.scale_prior == "uniform":
        return rng.uniform(*_UNIFORM_PRIOR, _SPANS) * limit
    shorter_side = (exemplars[:, 2:] - exemplars[:, :2]).min(1).mean()
    spans = shorter_side / rng.uniform(*config.object_share, _SPANS)
    return spans.clip(min(_SMALLEST_SPAN, limit), limit)


def _window(image: np.ndarray, spans: np.ndarray, config: CropsConfig) -> tuple[int, int]:
    """Width and height: the mean crop's; or a larger one that training has seen, if there would be too many windows."""
    affordable = math.sqrt(image.shape[0] * image.shape[1] / config.most_windows) / config.stride
    side = int(np.clip(affordable, spans.mean(), spans.max()))
    return side, side


def _draw(model: Decoder, code: Tensor, config: CropsConfig) -> Tensor:
    """The (_KNOTS, 4, 64, 64) prototype of a (WIDTH,) code."""
    knots = model.generator(code[None], _KNOTS if config.appearance else 1)[0]
    return knots.expand(_KNOTS, -1, -1, -1)


def _flat(color: Tensor, like: Tensor) -> Tensor:
    """Pictures shaped `like` these, of one (3,) colour or of a (B, 3) colour each."""
    return color[..., None, None].expand_as(like)


def _curriculum(model: Decoder, bank: CropBank, config: CropsConfig, bar: tqdm) -> None:
    """First the background alone, then everything but appearance, then everything."""
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    rng = draws.stream("curriculum")
    for step, stage in enumerate(np.repeat(_STAGES, config.steps)):
        crops = bank(rng.choice(bank.size, min(config.batch, bank.size), replace=False).tolist())
        if stage == "background":
            target = torch.stack([crop.target for crop in crops])
            color = model(torch.stack([crop.features for crop in crops])).background
            losses = {"background": reconstruction_loss(_flat(color, target), target, config)}
        else:
            knots = _KNOTS if stage == "appearance" and config.appearance else 1
            losses = crop_losses(model, crops, config, shared=True, knots=knots)
        warmth = min((step + 1) / max(config.warmup, 1), 1)
        optimizer.param_groups[0]["lr"] = config.rate * warmth
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()
        bar.update()


def _window_starts(length: int, side: int, stride: float) -> list[int]:
    """Evenly spaced from one edge to the other, at most `stride` sides apart."""
    gaps = math.ceil((length - side) / side / stride)
    return [round(start) for start in np.linspace(0, length - side, gaps + 1)]


@torch.no_grad()
def _slide(
    model: Decoder, image: np.ndarray, window: tuple[int, int], config: CropsConfig
) -> tuple[Elements, Tensor, Tensor]:
    """Every likely element of overlapping windows, solid and the likeliest last; the mean code and ground colour."""
    (wide, tall), side = window, model.config.input_size
    lefts = _window_starts(image.shape[1], wide, config.stride)
    tops = _window_starts(image.shape[0], tall, config.stride)
    corners = list(itertools.product(lefts, tops))
    found, codes, colors = [], [], []
    for first in range(0, len(corners), _WINDOW_BATCH):
        batch = corners[first : first + _WINDOW_BATCH]
        windows = np.stack([resize(image[y : y + tall, x : x + wide], side, side) for x, y in batch])
        predicted: Prediction = model(model.features(torch.from_numpy(windows).to(device())))
        elements = predicted_elements(predicted, 1, shared=True).resized(window)
        shifts = elements.center.new_tensor(batch).repeat_interleave(model.config.queries, 0)
        elements = replace(elements, center=elements.center + shifts)
        found.append(elements[elements.presence >= config.least_presence])
        codes.append(predicted.code)
        colors.append(predicted.background)
    candidates = Elements.join(found)
    candidates = candidates[candidates.presence.argsort(stable=True)]
    solid = replace(candidates, presence=torch.ones_like(candidates.presence))
    return solid, torch.cat(codes).mean(0), torch.cat(colors).mean(0)


def _with_clipped_mean_colors(elements: Elements, knots: Tensor) -> Elements:
    """Scenes do not clip colours, so give each element the mean colour that it showed when clipped."""
    nearest_knot = (elements.appearance * (len(knots) - 1)).round().long()
    texels = F.adaptive_avg_pool2d(knots, 8).flatten(2)[nearest_knot]  # (N, 4, 64)
    rgb, alpha = texels.split(3, 1)
    colors = elements.color @ torch.cat([rgb, torch.ones_like(alpha)], 1)
    excess = ((colors - colors.clamp(0, 1)) * alpha).sum(2) / (alpha.sum(2) + 1e-6)  # (N, 3)
    color = elements.color.clone()
    color[:, :, 3] -= excess
    return replace(elements, color=color)


def _select(
    knots: Tensor, candidates: Elements, counted: np.ndarray, target: Tensor, background: Tensor, config: CropsConfig
) -> np.ndarray:
    """(N,) bool: the candidates that are `counted`, and the others that gain enough and overlap little."""
    most_overlap = np.where(counted, np.inf, config.most_overlap)

    def judge(least_gain: float) -> Verdict:
        return select([knots], candidates, target, background, np.where(counted, -np.inf, least_gain), most_overlap)

    absolute = config.least_gain * target.shape[2] * target.shape[3]
    first = judge(absolute)
    if not config.gain_share or not first.kept.any():
        return first.kept
    return judge(max(absolute, config.gain_share * float(np.median(first.gain[first.kept])))).kept


def _refine(
    model: Decoder, start: Elements, code: Tensor, color: Tensor, target: Tensor, config: CropsConfig, bar: tqdm
) -> Elements:
    """Adjust the chosen elements, the background and the prototype network together on the whole image."""
    if not len(start):
        return start.detached()
    changes = Refinement(start, _MOST_WARP, rebound=False, shift_unit=start.reach, slide_unit=2)
    shade = torch.zeros_like(color, requires_grad=True)
    own = [changes.shift, changes.warp, changes.tint, changes.slide, shade]
    # One element's gradients are tiny in a mean over all pixels, and Adam's usual epsilon would drown them.
    optimizer = torch.optim.Adam(own, _PLACEMENT_PACE * config.refine_rate, eps=1e-10)
    optimizer.add_param_group({"params": list(model.generator.parameters()), "lr": config.refine_rate})
    small = bool(start.reach.median() < _SHARP_REACH)

    def loss(step: int, elements: Elements) -> Tensor:
        knots = _draw(model, code, config)
        if small:
            knots = F.avg_pool2d(knots, 2)
        picture = Raster(elements, *target.shape[2:]).render([knots], elements, _flat(color + shade, target))
        return reconstruction_loss(picture, target, config)

    def decay_over_last_third(step: int) -> float:
        return min(1, 3 - 3 * step / max(config.refine_steps, 1))

    return changes.descend(loss, optimizer, config.refine_steps, decay_over_last_third, bar.update)
