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
from training.fitting.crop_bank import Bank, Crop, crop_losses, random_crop
from training.fitting.losses import reconstruction_loss
from training.fitting.selection import select
from training.networks.decoder import Decoder, Prediction, load_decoder
from training.networks.device import device
from training.scene.elements import Elements
from training.scene.renderer import Raster

_KNOTS = 6  # the generator runs at this many appearance values; instances lie between them
_UNIFORM_PRIOR = 0.15, 1.0  # crop side over the image's shorter side, when nothing says how large the objects are
_WINDOW_BATCH = 16
_PLACEMENT_PACE = 4  # an element's own parameters are refined this much faster than the generator
_MOST_WARP = 0.25  # any more, and refinement stretches elements over their neighbours and the ground
_WHOLE_PIXELS = 70_000  # selection and refinement work at about this size, or more if the objects are tiny


def fit_crops(
    image: np.ndarray,
    exemplars: np.ndarray,
    points: np.ndarray,
    config: CropsConfig,
    weights: str | Path | None,
    progress: bool,
) -> tuple[Tensor, Elements]:
    """One prototype and its elements. `exemplars` give the scale; `points` matter only to the location loss."""
    torch.manual_seed(0)
    model = load_decoder(weights)
    model = (model if config.pretrained else Decoder(model.config)).to(device())
    spans = _spans(image, exemplars, config)

    def make(key: int) -> Crop:
        side = model.config.input_size
        if config.whole_image:
            return Crop(resize(image, side, side), points / image.shape[1::-1], None)
        return random_crop(draws.stream("crop", key), image, spans[key % len(spans)], side, points, exemplars)

    with tqdm(
        total=sum(config.steps) + config.refine_steps, desc="fit", unit="step", disable=None if progress else True
    ) as bar:
        _curriculum(model, Bank(model, make, 1 if config.whole_image else config.bank), config, bar)
        window = None if config.whole_image else _window(image, spans, config)
        candidates, code, color = _slide(model, image, window, config)
        zoom = min(1, max(math.sqrt(_WHOLE_PIXELS * 3 / image.size), model.config.render_size / spans.mean()))
        height, width = (max(round(side * zoom), 16) for side in image.shape[:2])
        zooms = width / image.shape[1], height / image.shape[0]
        target = torch.from_numpy(resize(image, width, height)).to(device()).permute(2, 0, 1)[None] / 255
        knots = _draw(model, code, config).detach()
        candidates = (candidates if config.location_loss else _unclipped(candidates, knots)).resized(zooms)
        background = color[None, :, None, None].expand_as(target)
        verdict = select(
            [knots],
            candidates,
            target,
            background,
            config.least_gain * height * width,
            config.most_overlap,
        )
        elements = _refine(model, candidates[verdict.kept], code, color, target, config, bar)
    return _draw(model, code, config).detach(), elements.detached().resized((1 / zooms[0], 1 / zooms[1]))


def _spans(image: np.ndarray, exemplars: np.ndarray, config: CropsConfig) -> np.ndarray:
    """Crop sides in pixels, such that an object's shorter side is `object_share` of the crop's."""
    rng, limit = draws.stream("spans"), min(image.shape[:2])
    if config.scale_prior == "uniform":
        return rng.uniform(*_UNIFORM_PRIOR, 1024) * limit
    shorter = (exemplars[:, 2:] - exemplars[:, :2]).min(1).mean()
    return (shorter / rng.uniform(*config.object_share, 1024)).clip(min(8, limit), limit)


def _window(image: np.ndarray, spans: np.ndarray, config: CropsConfig) -> int:
    """The mean crop side; or a larger one that training has seen, if there would be too many windows."""
    affordable = math.sqrt(image.shape[0] * image.shape[1] / config.most_windows) / config.stride
    return int(np.clip(affordable, spans.mean(), spans.max()))


def _draw(model: Decoder, code: Tensor, config: CropsConfig) -> Tensor:
    return model.generator(code[None], _KNOTS if config.appearance else 1)[0].expand(_KNOTS, -1, -1, -1)


def _curriculum(model: Decoder, bank: Bank, config: CropsConfig, bar: tqdm) -> None:
    """First the background alone, then everything but appearance, then everything."""
    optimizer, rng = torch.optim.Adam(model.parameters(), fused=True), draws.stream("curriculum")
    stages = np.repeat([0, 1, 2], config.steps).tolist()
    for step, stage in enumerate(stages):
        crops = bank(rng.choice(bank.size, min(config.batch, bank.size), replace=False).tolist())
        if stage == 0:
            target = torch.stack([crop.target for crop in crops])
            color = model(torch.stack([crop.features for crop in crops])).background
            losses = {"background": reconstruction_loss(color[..., None, None].expand_as(target), target, config)}
        else:
            knots = _KNOTS if stage == 2 and config.appearance else 1
            losses = crop_losses(model, crops, config, shared=True, knots=knots)
        optimizer.param_groups[0]["lr"] = config.rate * min((step + 1) / max(config.warmup, 1), 1)
        optimizer.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()
        bar.update()


@torch.no_grad()
def _slide(model: Decoder, image: np.ndarray, span: int | None, config: CropsConfig) -> tuple[Elements, Tensor, Tensor]:
    """Every likely element of overlapping windows, the likeliest last; the mean code and colour."""
    wide, tall = (span, span) if span else image.shape[1::-1]
    starts = (
        np.linspace(0, n - side, math.ceil((n - side) / side / config.stride) + 1)
        for n, side in zip(image.shape[1::-1], (wide, tall), strict=True)
    )
    corners = [(round(x), round(y)) for x, y in itertools.product(*starts)]
    found, codes, colors, side = [], [], [], model.config.input_size
    for first in range(0, len(corners), _WINDOW_BATCH):
        batch = corners[first : first + _WINDOW_BATCH]
        windows = np.stack([resize(image[y : y + tall, x : x + wide], side, side) for x, y in batch])
        predicted: Prediction = model(model.features(torch.from_numpy(windows).to(device())))
        elements = predicted.elements(1, shared=True).resized((wide, tall))
        shifts = elements.center.new_tensor(batch).repeat_interleave(model.config.queries, 0)
        found.append(replace(elements, center=elements.center + shifts)[elements.presence >= config.least_presence])
        codes.append(predicted.code)
        colors.append(predicted.background)
    candidates = Elements.join(found)
    candidates = candidates[candidates.presence.argsort(stable=True)]
    return (
        replace(candidates, presence=torch.ones_like(candidates.presence)),
        torch.cat(codes).mean(0),
        torch.cat(colors).mean(0),
    )


def _unclipped(elements: Elements, knots: Tensor) -> Elements:
    """Scenes do not clip colours, so give each element the mean colour that it showed when clipped."""
    texels = F.adaptive_avg_pool2d(knots, 8).flatten(2)[(elements.appearance * (len(knots) - 1)).round().long()]
    colors, alpha = elements.color @ F.pad(texels[:, :3], (0, 0, 0, 1), value=1), texels[:, 3:]
    excess = ((colors - colors.clamp(0, 1)) * alpha).sum(2, keepdim=True) / (alpha.sum(2, keepdim=True) + 1e-6)
    return replace(elements, color=elements.color - F.pad(excess, (3, 0)))


def _refine(
    model: Decoder, start: Elements, code: Tensor, color: Tensor, target: Tensor, config: CropsConfig, bar: tqdm
) -> Elements:
    """Adjust the chosen elements, the background and the generator together on the whole image."""
    if not len(start):
        return start
    free = [
        torch.zeros_like(part, requires_grad=True)
        for part in (start.center, start.inverse, start.color, start.appearance, color)
    ]
    shift, warp, tint, slide, shade = free
    optimizer = torch.optim.Adam(free, _PLACEMENT_PACE * config.refine_rate, eps=1e-10)
    optimizer.add_param_group({"params": list(model.generator.parameters()), "lr": config.refine_rate})
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min(1, 3 - 3 * step / max(config.refine_steps, 1))
    )
    reach = start.reach
    for step in range(config.refine_steps + 1):
        elements = replace(
            start,
            center=start.center + shift * reach,
            inverse=start.inverse + warp.clamp(-_MOST_WARP, _MOST_WARP) @ start.inverse,
            color=start.color + tint,
            appearance=(start.appearance + 2 * slide).clamp(0, 1),
        )
        if step == config.refine_steps:
            break
        knots = _draw(model, code, config)
        knots = F.avg_pool2d(knots, 2) if reach.median() < 20 else knots
        picture = Raster(elements, *target.shape[2:]).render(
            [knots], elements, (color + shade)[None, :, None, None].expand_as(target)
        )
        optimizer.zero_grad()
        reconstruction_loss(picture, target, config).backward()
        optimizer.step()
        schedule.step()
        bar.update()
    return elements
