"""Comparing every place of a picture with exemplars. The detector's head sees only the result, never their features."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FROZEN_CUES, CUES = 3, 6  # the first cues are the frozen backbones'; then come colour and two learnt keys
CUE_STRIDES = 16, 16, 8, 8, 8, 8
STRIDE = 8  # of the maps of likeness
ALIGNED_MAPS, POOLED_MAPS = 2 * CUES, 4 * (CUES + FROZEN_CUES)

# Where a box is probed, as shares of its sides from its middle.
_ALIGNED_LATTICE = torch.cartesian_prod(*[torch.tensor([-0.28, 0.0, 0.28])] * 2)
_POOLED_LATTICE = torch.cartesian_prod(*[torch.linspace(-0.36, 0.36, 5)] * 2)
_SHRINKAGE = 1.5  # times the mean variance. Less would fit the covariance's noise, more would whiten nothing
_MOST_SAMPLED = 2000  # places that a covariance is measured on


class Template(NamedTuple):
    """What E exemplars of one kind look like. Each list has a tensor for each cue."""

    probes: list[Tensor]  # (B, E, 9, C) on a lattice in the box
    looks: list[Tensor]  # (B, E, C) pooled over the object in the box
    sides: Tensor  # (B, E, 2) width and height in the network's pixels

    @classmethod
    def join(cls, parts: list["Template"]) -> "Template":
        """The exemplars of all the parts."""
        if len(parts) == 1:
            return parts[0]
        probes = [torch.cat(cue, 1) for cue in zip(*(part.probes for part in parts), strict=True)]
        looks = [torch.cat(cue, 1) for cue in zip(*(part.looks for part in parts), strict=True)]
        return cls(probes, looks, torch.cat([part.sides for part in parts], 1))

    def take(self, images: Tensor) -> "Template":
        return Template([cue[images] for cue in self.probes], [cue[images] for cue in self.looks], self.sides[images])

    @property
    def size(self) -> Tensor:
        """(B, 2) the mean width and height."""
        return self.sides.log().mean(1).exp()


class Whitening(NamedTuple):
    """Takes out of a cue what is common in one picture, so that likeness rests on what sets an object apart."""

    mean: Tensor  # (B, 1, C)
    matrix: Tensor  # (B, C, C)

    @classmethod
    @torch.no_grad()
    def of(cls, cue: Tensor) -> "Whitening":
        """From (B, C, h, w) unit vectors."""
        places = cue.flatten(2).mT
        places = places[:, :: places.shape[1] // _MOST_SAMPLED + 1].float()
        with torch.autocast(cue.device.type, enabled=False):
            mean = places.mean(1, keepdim=True)
            covariance = (places - mean).mT @ (places - mean) / places.shape[1]
            variance = covariance.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + 1e-6
            identity = torch.eye(cue.shape[1], device=cue.device)
            root = torch.linalg.cholesky_ex(covariance / variance + _SHRINKAGE * identity).L
            matrix = torch.linalg.solve_triangular(root, identity.expand_as(root), upper=False).mT
        return cls(mean, matrix * variance.rsqrt())

    def __call__(self, vectors: Tensor) -> Tensor:
        """(B, N, C) whitened unit vectors."""
        return unit((vectors - self.mean.to(vectors.dtype)) @ self.matrix.to(vectors.dtype), 2)

    def of_map(self, cue: Tensor) -> Tensor:
        return self(cue.flatten(2).mT).mT.unflatten(2, cue.shape[2:])


def unit(vectors: Tensor, dim: int = 1) -> Tensor:
    """As F.normalize, which is several times slower on channels-last maps."""
    return vectors * (vectors.square().sum(dim, keepdim=True) + 1e-6).rsqrt().to(vectors.dtype)


class Prober(nn.Module):
    """Reads exemplars off the cues. It learns which points of a box are the object, and which the ground around it."""

    aligned: Tensor
    pooled: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(nn.Linear(2 * width + 2, 64), nn.ReLU(), nn.Linear(64, 1))
        self.register_buffer("aligned", _ALIGNED_LATTICE, persistent=False)
        self.register_buffer("pooled", _POOLED_LATTICE, persistent=False)

    def forward(self, mid: Tensor, cues: list[Tensor], boxes: Tensor) -> Template:
        """`boxes` are (B, E, 4), in the network's pixels."""
        sides = boxes[..., 2:] - boxes[..., :2]
        middles = boxes[..., :2] + sides / 2
        points = middles[:, :, None] + sides[:, :, None] * torch.cat([self.aligned, self.pooled])
        seen = _interpolate(mid, points[:, :, len(self.aligned) :] / STRIDE)
        where = 4 * self.pooled.abs().expand(*seen.shape[:3], 2)
        logits = self.weigh(torch.cat([seen, seen.mean(2, keepdim=True).expand_as(seen), where], 3)).float()
        weights = (logits - 8 * self.pooled.square().sum(1, keepdim=True)).softmax(2)
        probes, looks = [], []
        for cue, stride in zip(cues, CUE_STRIDES, strict=True):
            on_lattice, inside = _interpolate(cue, points / stride).split([len(self.aligned), len(self.pooled)], 2)
            probes.append(on_lattice)
            looks.append((weights * inside).sum(2))
        return Template(probes, looks, sides)

    def aligned_likeness(self, cues: list[Tensor], template: Template) -> Tensor:
        """(B, 2, CUES, h, w): how like the mean exemplar a place is, and how well that fits when centred there."""
        batch, _, height, width = cues[-1].shape
        maps = []
        for cue, probes in zip(cues, template.probes, strict=True):
            lattice = probes.mean(1)
            queries = unit(torch.cat([lattice, lattice.mean(1, keepdim=True)], 1), 2)
            maps.append(_resized(_cosines(queries, cue), height, width))
        stacked = torch.stack(maps, 2)
        across, down = ((torch.arange(n, device=stacked.device) * 2 + 1) / n - 1 for n in (width, height))
        shifts = template.size[:, None] * self.aligned * (2 / STRIDE)
        x = across + shifts[..., 0, None, None] / width
        y = down[:, None] + shifts[..., 1, None, None] / height
        grid = torch.stack(torch.broadcast_tensors(x, y), -1).flatten(0, 1).clamp(-0.98, 0.98)
        shifted = F.grid_sample(stacked[:, :-1].flatten(0, 1), grid, align_corners=False)
        return torch.stack([stacked[:, -1], shifted.unflatten(0, (batch, -1)).mean(1)], 1)


def pooled_likeness(cues: list[Tensor], looks: list[Tensor]) -> Tensor:
    """(B, 4, cues, h, w), whatever the objects' turn.

    For each cue: the cosine to the mean exemplar and to the nearest; the picture's mean of the first, which tells how
    common the look is; and the exemplars' cosine to each other, which tells how much the kind varies.
    """
    height, width = cues[-1].shape[2:]
    maps = []
    for cue, look in zip(cues, looks, strict=True):
        each, count = unit(look.float(), 2), look.shape[1]
        mean = each.mean(1, keepdim=True)
        cosines = _cosines(torch.cat([unit(mean, 2), each], 1), cue)
        both = _resized(torch.stack([cosines[:, 0], cosines[:, 1:].amax(1)], 1), height, width)
        usual = cosines[:, 0].mean((1, 2))
        length = mean.square().sum((1, 2))
        agreement = (count * length - 1) / (count - 1) if count > 1 else length
        constants = torch.stack([usual, agreement], 1)[..., None, None].expand(-1, -1, height, width)
        maps.append(torch.cat([both, constants], 1))
    return torch.stack(maps, 2)


def _cosines(queries: Tensor, cue: Tensor) -> Tensor:
    """(B, Q, h, w) from (B, Q, C) and (B, C, h, w) unit vectors."""
    return (queries.to(cue.dtype) @ cue.flatten(2)).unflatten(2, cue.shape[2:]).float()


def _resized(maps: Tensor, height: int, width: int) -> Tensor:
    return maps if maps.shape[2] == height else F.interpolate(maps, (height, width), mode="bilinear")


def _interpolate(maps: Tensor, points: Tensor) -> Tensor:
    """(B, E, K, C) bilinear samples at (B, E, K, 2) points in cells. Unlike grid_sample, it copies no map."""
    batch, channels, height, width = maps.shape
    x, y = (points[..., 0] - 0.5).clamp(0, width - 1), (points[..., 1] - 0.5).clamp(0, height - 1)
    columns = torch.stack([x.floor(), x.ceil()], -1).long()[..., None, :]
    rows = torch.stack([y.floor(), y.ceil()], -1).long()[..., :, None]
    shares_x, shares_y = (torch.stack([1 - axis.frac(), axis.frac()], -1) for axis in (x, y))
    weights = (shares_y[..., :, None] * shares_x[..., None, :]).flatten(-2)
    first_rows = height * torch.arange(batch, device=maps.device).view(-1, 1, 1, 1, 1)
    table = maps.permute(0, 2, 3, 1).reshape(-1, channels)
    corners = table.index_select(0, ((first_rows + rows) * width + columns).flatten())
    return (corners.view(*weights.shape, channels) * weights[..., None]).sum(3)
