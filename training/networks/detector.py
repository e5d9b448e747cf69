"""The default detector: frozen DINO and ResNet features, a small decoder, and one head that may be shown exemplars."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from training.config import DetectorConfig
from training.networks.backbones import ResNetFront, frozen_vit, normalize
from training.networks.masks import TRAITS, Pooling
from training.networks.matcher import (
    ALIGNED_MAPS,
    CUES,
    FROZEN_CUES,
    POOLED_MAPS,
    Prober,
    Template,
    Whitening,
    pooled_likeness,
    unit,
)

CELL = 4  # input pixels to a cell of the head's output
UNIT = 32.0  # input pixels; the head gives lengths as multiples of this
EMBEDDING = 64
# The head's channels: is an object's centre here, the way to that centre, its box, which pixels are object, and the
# log of the number of objects to a cell, which still adds up where two are too close to make two peaks.
HEAT, OFFSET, LOG_SIZE, BOX_SHIFT, COVER = 0, slice(1, 3), slice(3, 5), slice(5, 7), slice(7, 7 + CELL**2)
DENSITY = COVER.stop

_FINE, _MID, _COARSE, _KEY = 48, 96, 160, 32  # channels
# Weights of version 0.1.0 lack these modules. Each starts out adding nothing, so such weights compute what they did.
_LATER_MODULES = "prober", "pooled_hint", "wide_coarse", "wide_context", "late_mid"


class Features(NamedTuple):
    """Channels-last maps of B pictures."""

    fine: Tensor  # stride 4
    mid: Tensor  # stride 8
    cues: list[Tensor]  # unit vectors: early and late ViT tokens, ResNet texture, colour, and two learnt keys
    whitenings: list[Whitening]  # of the frozen cues
    whitened: list[Tensor]


class _Residual(nn.Module):
    def __init__(self, width: int, dilation: int = 1) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation)
        self.second = _silent(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


def _silent(layer: nn.Conv2d) -> nn.Conv2d:
    for tensor in layer.parameters():
        nn.init.zeros_(tensor)
    return layer


class _Standardize(nn.Module):
    """Zero mean and unit variance by channel, measured once on the first training images."""

    mean: Tensor
    gain: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width, 1, 1))
        self.register_buffer("gain", torch.ones(width, 1, 1))

    def measure(self, x: Tensor) -> None:
        deviation, mean = torch.std_mean(x.float(), (0, 2, 3))
        self.mean[:, 0, 0], self.gain[:, 0, 0] = mean, 1 / (deviation + 0.1 * deviation.mean())

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean.to(x.dtype)).mul_(self.gain.to(x.dtype))


def _up(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2)


class Detector(nn.Module):
    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()
        self.config, self.vit = config, frozen_vit(config.backbone, config.blocks)
        tokens = self.vit.width
        self.resnet = ResNetFront()
        self.standardize = nn.ModuleList(_Standardize(width) for width in (64, 128, tokens, tokens))
        self.coarse = nn.Sequential(nn.Conv2d(2 * tokens + 128, _COARSE, 1), _Residual(_COARSE), _Residual(_COARSE))
        self.coarse_to_mid, self.texture_to_mid = nn.Conv2d(_COARSE, _MID, 1), nn.Conv2d(128, _MID, 1)
        self.pixels_to_fine, self.edges_to_fine = nn.Conv2d(3, _FINE, 4, 4), nn.Conv2d(64, _FINE, 1)
        self.fine, self.fine_to_mid, self.mid = _Residual(_FINE), nn.Conv2d(_FINE, _MID, 2, 2), _Residual(_MID)
        self.keys = nn.Conv2d(_MID, 2 * _KEY, 1)
        self.hint = nn.Sequential(nn.Conv2d(ALIGNED_MAPS + 4, _MID, 1), nn.ReLU(inplace=True), nn.Conv2d(_MID, _MID, 1))
        self.context, self.head_mid = _Residual(_MID), _Residual(_MID)
        self.mid_to_fine, self.head_fine = nn.Conv2d(_MID, CELL * _FINE, 1), _Residual(_FINE)
        self.out = nn.Conv2d(_FINE, DENSITY + 1, 1)
        self.describe = nn.Linear(_MID + 2 * tokens + 128, 192)
        self.similarity = nn.Sequential(
            nn.Linear(192 + TRAITS, 256), nn.GELU(), nn.Linear(256, 256), nn.GELU(), nn.Linear(256, EMBEDDING)
        )
        self.prober = Prober(_MID)
        self.pooled_hint = nn.Sequential(
            nn.Conv2d(POOLED_MAPS, _MID, 1), nn.ReLU(inplace=True), _silent(nn.Conv2d(_MID, _MID, 1))
        )
        # Dilated, so that one end of a long object can find its middle.
        self.wide_coarse = nn.Sequential(_Residual(_COARSE, 2), _Residual(_COARSE, 4))
        self.wide_context = nn.Sequential(_Residual(_MID, 2), _Residual(_MID, 4))
        self.late_mid = _Residual(_MID)
        with torch.no_grad():
            self.out.weight.mul_(0.1)
            self.out.get_parameter("bias").zero_()[[HEAT, DENSITY]] = torch.tensor([-2.5, -5])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def load_state_dict(self, state_dict: Mapping[str, Tensor], *arguments: Any, **options: Any) -> Any:
        if not any(name.startswith(_LATER_MODULES) for name in state_dict):
            later = {name: tensor for name, tensor in self.state_dict().items() if name.startswith(_LATER_MODULES)}
            state_dict = {**state_dict, **later}
        return super().load_state_dict(state_dict, *arguments, **options)

    def initialize(self, images: Tensor) -> None:
        """Prepare an untrained network: load its ResNet, and measure the frozen features on `images`."""
        self.resnet.load_pretrained()
        pixels = normalize(images)
        for scaler, maps in zip(self.standardize, (*self.resnet(pixels), *self.vit(pixels)), strict=True):
            scaler.measure(maps)  # type: ignore[operator]

    def features(self, images: Tensor) -> Features:
        """From (B, H, W, 3) uint8 with sides that are multiples of 16."""
        pixels = normalize(images)
        frozen = zip(self.standardize, (*self.resnet(pixels), *self.vit(pixels)), strict=True)
        edges, texture, early, late = (scaler(maps) for scaler, maps in frozen)
        stacked = torch.cat([early, late, F.avg_pool2d(texture, 2)], 1)
        coarse = self.wide_coarse(self.coarse(_shifted(stacked) if self.training else stacked))
        fine = self.fine(self.pixels_to_fine(pixels) + self.edges_to_fine(edges))
        mid = self.mid(_up(self.coarse_to_mid(coarse)) + self.texture_to_mid(texture) + self.fine_to_mid(fine))
        # Waves of the colour, so that a dot product falls with the colour difference.
        phase = F.avg_pool2d(pixels, 8)
        color = torch.cat([wave(phase * rate) for rate in (0.7, 1.6) for wave in (torch.cos, torch.sin)], 1)
        cues = [unit(cue) for cue in (early, late, texture, color.to(mid.dtype), *self.keys(mid).chunk(2, 1))]
        whitenings = [Whitening.of(cue) for cue in cues[:FROZEN_CUES]]
        whitened = [whitening.of_map(cue) for whitening, cue in zip(whitenings, cues, strict=False)]
        return Features(fine, mid, cues, whitenings, whitened)

    def template(self, features: Features, boxes: Tensor) -> Template:
        """The look of (B, E, 4) exemplar boxes."""
        return self.prober(features.mid, features.cues, boxes)

    def head(self, features: Features, template: Template | None = None) -> Tensor:
        """(B, channels, H / CELL, W / CELL), of every object or only of those like `template`."""
        mid = features.mid if template is None else features.mid + self._hint(features, template)
        context = self.wide_context(self.context(F.avg_pool2d(mid, 2)))
        mid = self.late_mid(self.head_mid(mid + _up(context)))
        return self.out(self.head_fine(F.pixel_shuffle(self.mid_to_fine(mid), 2) + features.fine)).float()

    def _hint(self, features: Features, template: Template) -> Tensor:
        """What the head adds to the picture's features, from their likeness to the exemplars."""
        aligned = self.prober.aligned_likeness(features.cues, template)
        whitened_looks = [whiten(look) for whiten, look in zip(features.whitenings, template.looks, strict=False)]
        pooled = pooled_likeness(features.whitened + features.cues, whitened_looks + template.looks)
        if self.training:
            strength = _cue_strengths(len(aligned), aligned.device)
            aligned, pooled = aligned * strength[:, :, FROZEN_CUES:], pooled * strength
        log_size = (template.size / UNIT).log()
        constants = torch.cat([log_size, log_size.sum(1, keepdim=True), torch.ones_like(log_size[:, :1])], 1)
        constants = constants[..., None, None].expand(-1, -1, *aligned.shape[3:])
        aligned = torch.cat([4 * aligned.flatten(1, 2) - 2, 2 * constants], 1)
        pooled = 4 * pooled.flatten(1, 2) - 1.5
        last = torch.channels_last
        return self.hint(aligned.contiguous(memory_format=last)) + self.pooled_hint(
            pooled.contiguous(memory_format=last)
        )

    def looks(self, features: Features, pooling: Pooling) -> list[Tensor]:
        """(N, C) for each frozen cue: its means over the masks of `pooling`."""
        return [pooling.mean(cue) for cue in features.cues[:FROZEN_CUES]]

    def embed(self, features: Features, pooling: Pooling, looks: list[Tensor]) -> Tensor:
        """(N, 64) unit vectors for the masks of `pooling`, which have these `looks`."""
        frozen = [look * look.shape[1] ** 0.5 for look in looks]
        described = self.describe(torch.cat([pooling.mean(features.mid), *frozen], 1)).float()
        with torch.autocast(described.device.type, enabled=False):
            return F.normalize(self.similarity(torch.cat([described, pooling.traits], 1)), dim=1)


def _shifted(maps: Tensor) -> Tensor:
    """Each picture's channels moved and scaled at random, as a domain that was never rendered moves them."""
    shift, gain = torch.randn(2, *maps.shape[:2], 1, 1, device=maps.device, dtype=maps.dtype)
    amount = torch.rand(len(maps), 1, 1, 1, device=maps.device, dtype=maps.dtype)
    return maps * (1 + 0.5 * amount * gain) + 0.7 * amount * shift


def _cue_strengths(batch: int, device: torch.device) -> Tensor:
    """(B, 1, FROZEN_CUES + CUES, 1, 1) factors on likeness, for training.

    Real copies of a thing resemble each other less than rendered ones do. The learnt keys are often switched off,
    or the head would rely on them alone, and they know only rendered things.
    """
    fade = torch.rand(batch, 1, device=device) ** 2
    strength = 1 - 0.5 * fade * torch.rand(batch, FROZEN_CUES + CUES, device=device)
    strength[:, -2:] *= torch.rand(batch, 1, device=device) > 0.35
    return strength[:, None, :, None, None]
