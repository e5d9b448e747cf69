"""Tuning a copy of the detector's head on crops whose features are at hand."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.counter.taught import TaughtKind
from training.learning.detector_training import box_loss, density_loss, heat_loss
from training.networks.detector import CELL, COVER, DENSITY, HEAT, Detector, Features
from training.networks.device import autocast, device
from training.networks.matcher import Template, Whitening
from training.networks.tuned import TunedTemplate, blank_adapter, head_of, with_head
from training.teaching.crops import TaughtCrop

_BATCH = 4
_RATE, _WARMUP = 6e-4, 6


def tune(
    model: Detector,
    kinds: list[TaughtKind],
    crops: list[TaughtCrop],
    steps: Iterable[int],
    total: int,
    rng: np.random.Generator,
) -> list[TaughtKind]:
    """The same kinds with one tuned head, which they take turns to train. `steps` counts up to `total`."""
    detector = with_head(model, {}).train()
    templates = []
    for kind in kinds:
        assert isinstance(kind.template, Template)
        templates.append(TunedTemplate(kind.template, detector, blank_adapter(model)))
    parameters = [*head_of(detector).values(), *(template.adapter for template in templates)]
    optimizer = torch.optim.Adam([tensor.requires_grad_() for tensor in parameters], _RATE, betas=(0.85, 0.98))
    for step in steps:
        optimizer.param_groups[0]["lr"] = _RATE * min((step + 1) / _WARMUP, 1, 2 * (1 - step / total))
        name, template = kinds[step % len(kinds)].name, templates[step % len(kinds)]
        batch = _draw(crops, name, rng)
        targets = {
            key: torch.from_numpy(np.stack([crop.targets[name][key] for crop in batch])).to(device())
            for key in batch[0].targets[name]
        }
        with autocast():
            output = template.maps(_stacked([crop.view.features for crop in batch]))
        optimizer.zero_grad()
        _loss(output, targets).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
    for tensor in parameters:
        tensor.requires_grad_(False).grad = None
    detector.eval()
    return [replace(kind, template=template) for kind, template in zip(kinds, templates, strict=True)]


def _draw(crops: list[TaughtCrop], name: str, rng: np.random.Generator) -> list[TaughtCrop]:
    """Half of a batch shows the kind, however rare that is."""
    usable = [crop for crop in crops if name in crop.targets]
    showing = [crop for crop in usable if crop.targets[name]["heat"].any()] or usable
    return [pool[index] for pool in (usable, showing) for index in rng.integers(len(pool), size=_BATCH // 2)]


def _stacked(parts: list[Features]) -> Features:
    def joined(lists: Iterable[Iterable[Tensor]]) -> list[Tensor]:
        return [torch.cat(tensors) for tensors in zip(*lists, strict=True)]

    fine, mid = joined((part.fine, part.mid) for part in parts)
    whitenings = [Whitening(*joined(cue)) for cue in zip(*(part.whitenings for part in parts), strict=True)]
    return Features(fine, mid, joined(part.cues for part in parts), whitenings, joined(part.whitened for part in parts))


def _loss(output: Tensor, targets: dict[str, Tensor]) -> Tensor:
    """The losses that the detector was trained with, but only where the labels say something."""
    cover, known = (F.pixel_unshuffle(targets[key][:, None].float(), CELL) for key in ("cover", "known"))
    log_density = torch.where(targets["ignored"], (targets["density"] + 1e-9).log(), output[:, DENSITY])
    return (
        4 * heat_loss(output[:, HEAT], targets["heat"], targets["ignored"])
        + 0.6 * density_loss(log_density, targets["density"])
        + box_loss(output, targets["geometry"], targets["weight"])
        + 2.5 * F.binary_cross_entropy_with_logits(output[:, COVER], cover, known)
    )
