"""The default detector: frozen DINO and ResNet features, a small decoder, and one head that may be shown exemplars."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from training.config import DetectorConfig
from training.networks.backbones import ResNetFront, frozen_vit, normalize
from training.networks.masks import TRAITS, Masks

CELL = 4  # input pixels to a cell of the head's output
UNIT = 32.0  # the object size, in input pixels, that lengths are relative to
EMBEDDING = 64
# The head's channels: is an object's centre here, the way to that centre, its box, which pixels are object, and the
# log of the number of objects to a cell, which still adds up where two are too close to make two peaks.
HEAT, OFFSET, LOG_SIZE, BOX_SHIFT, COVER = 0, slice(1, 3), slice(3, 5), slice(5, 7), slice(7, 7 + CELL**2)
DENSITY = COVER.stop

_FINE, _MID, _COARSE, _KEY = 48, 96, 160, 32
_CUES = 6
_LATTICE = torch.cartesian_prod(*[torch.tensor([-0.28, 0.0, 0.28])] * 2)  # where an exemplar's box is probed


class Features(NamedTuple):
    """Channels-last maps at strides 4, 8 and 16. All but the first two are unit vectors, to compare with exemplars."""

    fine: Tensor
    mid: Tensor
    early_tokens: Tensor
    late_tokens: Tensor
    texture: Tensor
    color: Tensor
    first_key: Tensor
    second_key: Tensor


class Template(NamedTuple):
    """What the exemplars of one kind look like."""

    probes: list[Tensor]  # for each cue, (B, 9, C)
    size: Tensor  # (B, 2) width and height

    @classmethod
    def mean(cls, parts: list["Template"]) -> "Template":
        probes = [torch.stack(cue).mean(0) for cue in zip(*(part.probes for part in parts), strict=True)]
        return cls(probes, torch.stack([part.size for part in parts]).log().mean(0).exp())


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)
        nn.init.zeros_(self.second.weight)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x)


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


def _unit(x: Tensor) -> Tensor:
    return x * (x.square().sum(1, keepdim=True) + 1e-6).rsqrt()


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
        self.hint = nn.Sequential(nn.Conv2d(2 * _CUES + 4, _MID, 1), nn.ReLU(inplace=True), nn.Conv2d(_MID, _MID, 1))
        self.context, self.head_mid = _Residual(_MID), _Residual(_MID)
        self.mid_to_fine, self.head_fine = nn.Conv2d(_MID, CELL * _FINE, 1), _Residual(_FINE)
        self.out = nn.Conv2d(_FINE, DENSITY + 1, 1)
        self.describe = nn.Linear(_MID + 2 * tokens + 128, 192)
        self.similarity = nn.Sequential(
            nn.Linear(192 + TRAITS, 256), nn.GELU(), nn.Linear(256, 256), nn.GELU(), nn.Linear(256, EMBEDDING)
        )
        with torch.no_grad():
            self.out.weight.mul_(0.1)
            self.out.get_parameter("bias").zero_()[[HEAT, DENSITY]] = torch.tensor([-2.5, -5])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def calibrate(self, images: Tensor) -> None:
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
        coarse = self.coarse(torch.cat([early, late, F.avg_pool2d(texture, 2)], 1))
        fine = self.fine(self.pixels_to_fine(pixels) + self.edges_to_fine(edges))
        mid = self.mid(_up(self.coarse_to_mid(coarse)) + self.texture_to_mid(texture) + self.fine_to_mid(fine))
        # Waves of the colour, so that a dot product falls with the colour difference.
        phase = F.avg_pool2d(pixels, 8)
        color = torch.cat([wave(phase * rate) for rate in (0.7, 1.6) for wave in (torch.cos, torch.sin)], 1)
        cues = early, late, texture, color.to(mid.dtype), *self.keys(mid).chunk(2, 1)
        return Features(fine, mid, *map(_unit, cues))

    def template(self, features: Features, boxes: Tensor) -> Template:
        """The mean look of (B, E, 4) exemplar boxes."""
        sizes = boxes[..., 2:] - boxes[..., :2]
        points = (boxes[..., :2] + sizes / 2)[:, :, None] + sizes[:, :, None] * _LATTICE.to(boxes.device)
        height = features.fine.shape[2] * CELL
        probes = [_interpolate(cue, points * (cue.shape[2] / height)).mean(1) for cue in features[2:]]
        return Template(probes, sizes.log().mean(1).exp())

    def head(self, features: Features, template: Template | None = None) -> Tensor:
        """(B, channels, H / CELL, W / CELL), of every object or only of those like `template`."""
        mid = features.mid
        if template is not None:
            mid = mid + self.hint(self._resemblance(features, template))
        mid = self.head_mid(mid + _up(self.context(F.avg_pool2d(mid, 2))))
        return self.out(self.head_fine(F.pixel_shuffle(self.mid_to_fine(mid), 2) + features.fine)).float()

    def _resemblance(self, features: Features, template: Template) -> Tensor:
        """For each cue, how like the exemplar a place is, and how well the exemplar fits when centred there."""
        batch, _, height, width = features.mid.shape
        maps = []
        for cue, probes in zip(features[2:], template.probes, strict=True):
            queries = F.normalize(torch.cat([probes, probes.mean(1, keepdim=True)], 1), dim=2)
            likeness = (queries.to(cue.dtype) @ cue.flatten(2)).unflatten(2, cue.shape[2:]).float()
            maps.append(
                likeness if cue.shape[2] == height else F.interpolate(likeness, (height, width), mode="bilinear")
            )
        stacked = torch.stack(maps, 2)
        shifts = torch.eye(2, 3, device=stacked.device).repeat(batch, len(_LATTICE), 1, 1)
        reach = template.size / torch.tensor([width * CELL, height * CELL], device=stacked.device)
        shifts[..., 2] = reach[:, None] * _LATTICE.to(stacked.device)
        with torch.autocast(stacked.device.type, enabled=False):
            grid = F.affine_grid(shifts.flatten(0, 1), [batch * len(_LATTICE), 1, height, width], align_corners=False)
            aligned = F.grid_sample(stacked[:, :-1].flatten(0, 1), grid.clamp(-0.98, 0.98), align_corners=False)
        both = torch.stack([stacked[:, -1], aligned.unflatten(0, (batch, -1)).mean(1)], 1)
        if self.training:
            # Real copies of a thing resemble each other less than rendered ones do.
            fade = torch.rand(batch, 1, 1, 1, 1, device=both.device) ** 2
            both = both * (1 - 0.5 * fade * torch.rand(batch, 1, _CUES, 1, 1, device=both.device))
        log_size = (template.size / UNIT).log()
        constants = torch.cat([log_size, log_size.sum(1, keepdim=True), torch.ones_like(log_size[:, :1])], 1)
        hint = torch.cat([4 * both.flatten(1, 2) - 2, 2 * constants[..., None, None].expand(-1, -1, height, width)], 1)
        return hint.contiguous(memory_format=torch.channels_last)

    def embed(self, features: Features, masks: Masks) -> Tensor:
        """(N, 64) unit vectors for the masks in `masks`."""
        cues = features.early_tokens, features.late_tokens, features.texture
        pooled = [masks.pool(features.mid), *(masks.pool(cue) * cue.shape[1] ** 0.5 for cue in cues)]
        traits = torch.as_tensor(masks.traits, device=features.mid.device)
        described = torch.cat([self.describe(torch.cat(pooled, 1)).float(), traits], 1)
        with torch.autocast(described.device.type, enabled=False):
            return F.normalize(self.similarity(described), dim=1)


def _interpolate(maps: Tensor, points: Tensor) -> Tensor:
    """(B, E, K, C) bilinear samples at (B, E, K, 2) points in cells. Unlike grid_sample, it copies no map."""
    limit = torch.tensor([maps.shape[3] - 1, maps.shape[2] - 1], device=maps.device)
    points = torch.minimum((points - 0.5).clamp(min=0), limit)
    low, part = points.long(), points.frac()
    corners = torch.tensor([[0, 0], [1, 0], [0, 1], [1, 1]], device=maps.device)
    at = torch.minimum(low[..., None, :] + corners, limit)
    weights = torch.where(corners > 0, part[..., None, :], 1 - part[..., None, :]).prod(-1, keepdim=True)
    batch = torch.arange(len(maps), device=maps.device)[:, None, None, None]
    return (maps.permute(0, 2, 3, 1)[batch, at[..., 1], at[..., 0]] * weights).sum(3)
