"""A first prototype and first poses for one kind, from the counter's masks."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.common.geometry import rotation
from training.networks.masks import Masks
from training.scene.elements import Elements

_TURNS = 24
_COARSE = 20  # side of the patches that are compared
_REACH = 3.0  # of those patches, in standard deviations of the mask
_ELONGATION = 5.0
_MOST_KNOTS, _ELEMENTS_PER_KNOT = 12, 3


def cut_patches(picture: Tensor, center: Tensor, frame: Tensor, side: int, mode: str = "bilinear") -> Tensor:
    """(N, C, side, side) from a (1, C, H, W) picture. `frame` maps a patch's -1..1 to offsets in pixels."""
    along = (torch.arange(side) * 2 + 1) / side - 1
    points = torch.cartesian_prod(along, along).flip(1) @ frame.mT + center[:, None]
    grid = 2 * points / torch.tensor(picture.shape[:1:-1]) - 1
    return F.grid_sample(picture, grid[None], mode, align_corners=False)[0].transpose(0, 1).unflatten(2, (side, side))


def _views(target: Tensor, labels: Tensor, ids: Tensor, center: Tensor, frame: Tensor, side: int) -> tuple[Tensor, ...]:
    """Each object's colours, its mask, and where its mask is known: on the canvas and not behind a neighbour."""
    owner = cut_patches(labels[None, None] + 1.0, center, frame, side, "nearest") - 1
    mine = (owner == ids[:, None, None, None]).float()
    return cut_patches(target, center, frame, side), mine, mine + (owner == 0) + 0.3 * (owner > 0) * (1 - mine)


def _root(matrices: Tensor) -> Tensor:
    values, vectors = torch.linalg.eigh(matrices)
    return vectors * values.clamp(min=0.05).sqrt()[..., None, :] @ vectors.mT


def align(target: Tensor, labels: Tensor, masks: Masks, members: np.ndarray, side: int) -> tuple[Tensor, Elements]:
    """(knots, 4, side, side) and the elements, for the objects `members` of the label map."""
    ids, center = torch.from_numpy(members + 1), torch.tensor(masks.center[members], dtype=torch.float32)
    # Seen through its own second moments, every mask is about round, and only a turn or a flip is left to find.
    frame = _REACH * _root(torch.tensor(masks.covariance[members], dtype=torch.float32))
    frame = frame @ _turns(target, labels, ids, center, frame)
    _, mask, known = _views(target, labels, ids, center, frame * 1.3, 40)
    outline = (mask.sum(0) / known.sum(0).clamp(min=0.5))[0] > 0.25
    along = 1.3 * ((torch.arange(40) * 2 + 1) / 40 - 1)
    if outline.any():
        low, high = (torch.stack([end(along[outline.any(axis)]) for axis in (0, 1)]) for end in (torch.min, torch.max))
        center, frame = center + frame @ ((low + high) / 2), frame * ((high - low) / 2 + 0.04) * 1.12

    colors, mask, known = _views(target, labels, ids, center, frame, side)
    own = torch.tensor(masks.color[members] / 255, dtype=torch.float32)
    gain = (own + 0.1) / (own.mean(0) + 0.1)
    neutral = (colors + 0.1) / gain[..., None, None] - 0.1
    mean = (neutral * mask).sum(0) / mask.sum(0).clamp(min=1e-3) + (mask.sum(0) == 0) * own.mean(0)[:, None, None]
    deviation = torch.cat([(neutral - mean) * mask, 0.1 * (mask - mask.mean(0))], 1)
    appearance = _principal_rank(F.adaptive_avg_pool2d(deviation, 12).flatten(1))
    count = min(max(len(members) // _ELEMENTS_PER_KNOT, 2), _MOST_KNOTS)
    nearness = (1.2 - (torch.linspace(0, 1, count)[:, None] - appearance).abs() * (count - 1)).clamp(min=0)

    def average(values: Tensor, weights: Tensor, prior: Tensor) -> Tensor:
        sums = [torch.tensordot(nearness, part, 1) for part in (values * weights, weights)]
        return (sums[0] + prior) / (sums[1] + 1)

    cover = mask.sum(0) / known.sum(0).clamp(min=0.5)
    knots = torch.cat([average(neutral, mask, mean), average(mask, known, cover)], 1).clamp(0, 1)
    color = torch.cat([torch.diag_embed(gain), 0.1 * (gain[..., None] - 1)], 2)
    return knots, replace(Elements.at(center, torch.linalg.inv(frame)), color=color, appearance=appearance)


def turn_candidates() -> tuple[Tensor, Tensor]:
    """Rotations, then the same mirrored, and how far each is from leaving things as they are (0 to 1.5)."""
    angles = torch.arange(_TURNS) * 2 * math.pi / _TURNS
    turns, cost = rotation(angles), (angles / 2).sin().abs().sqrt()
    return torch.cat([turns, turns * torch.tensor([-1.0, 1])]), torch.cat([cost, cost * 0.5 + 1])


def _turns(target: Tensor, labels: Tensor, ids: Tensor, center: Tensor, frame: Tensor) -> Tensor:
    """(N, 2, 2): for each object, the turn that makes it most like the others."""
    colors, mask, _ = _views(target, labels, ids, center, frame, 2 * _COARSE)
    mean = (colors * mask).sum((2, 3), keepdim=True) / mask.sum((2, 3), keepdim=True).clamp(min=1)
    pattern = (colors - mean) * mask
    pattern = pattern / (pattern.square().mean((1, 2, 3), keepdim=True).sqrt() + 0.02)
    patches = F.avg_pool2d(torch.cat([0.2 * pattern, mask], 1), 2)
    turns, cost = turn_candidates()
    grids = F.affine_grid(F.pad(turns, (0, 1)), [len(turns), 1, _COARSE, _COARSE], align_corners=False)
    turned = F.grid_sample(patches, grids.flatten(0, 1).expand(len(ids), -1, -1, -1), align_corners=False)
    turned = turned.unflatten(2, (len(turns), -1)).transpose(1, 2).flatten(2)
    # The frames hide elongation from the patches, so it is compared beside them.
    shapes = turns.mT @ (frame / frame.det().sqrt()[:, None, None])[:, None] @ turns
    turned = torch.cat([turned, _ELONGATION * shapes.flatten(2)], 2)
    energy, everyone = turned.square().sum(2), torch.arange(len(ids))

    def closest(template: Tensor) -> tuple[Tensor, Tensor]:
        distance = energy - 2 * turned @ template + template.square().sum()
        return (distance * (1 + 0.08 * cost)).min(1)

    seeds = turned[:: math.ceil(len(ids) / 24), 0]
    template = min(seeds, key=lambda seed: float(closest(seed)[0].sqrt().mean()))
    for _ in range(4):
        choice = closest(template)[1]
        template = turned[everyone, choice].mean(0)
    return turns[choice]


def _principal_rank(rows: Tensor) -> Tensor:
    """Each row's rank, from 0 to 1, along the direction in which the rows differ most."""
    centred = rows - rows.mean(0)
    direction = centred[centred.norm(dim=1).argmax()]
    for _ in range(20):
        direction = F.normalize(centred.T @ (centred @ direction), dim=0)
    return ((centred @ direction).argsort().argsort() + 0.5) / len(rows)
