"""Steps that gradient descent cannot take: turning an element right round, and finding one that was missed."""

import math
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.common.geometry import rotation
from training.fitting.alignment import cut_patches, turn_candidates
from training.fitting.selection import select
from training.scene.elements import Elements, usual_frame
from training.scene.renderer import Raster

_TEMPLATE, _PLAY = 20, 3  # side of a template, and how many of its pixels it may shift either way
_MOST_RETRIED = 120


def _stamps(knots: Tensor, frames: Tensor, side: int) -> Tensor:
    """(T, 4, side, side): the mean of the knots through (T, 2, 2) frames, in units of half the side."""
    grid = F.affine_grid(
        F.pad(torch.linalg.inv(frames), (0, 1)), [len(frames), 4, 2 * side, 2 * side], align_corners=False
    )
    mean = knots.mean(0, keepdim=True)
    weighted = torch.cat([mean[:, :3] * mean[:, 3:], mean[:, 3:]], 1)
    return F.avg_pool2d(F.grid_sample(weighted.expand(len(frames), -1, -1, -1), grid, align_corners=False), 2)


@torch.no_grad()
def better_poses(prototypes: list[Tensor], elements: Elements, target: Tensor, labels: Tensor, ids: Tensor) -> Elements:
    """Try every turn, mirror image and a few sizes and shifts for the elements that fit their masks worst."""
    costs = _misfit(prototypes, elements, target, labels, ids)
    center, inverse = elements.center.clone(), elements.inverse.clone()
    doubtful = torch.zeros(len(elements), dtype=torch.bool)
    doubtful[costs.argsort(descending=True)[:_MOST_RETRIED]] = True
    turns = turn_candidates()[0]
    for kind, knots in enumerate(prototypes):
        members = (doubtful & (elements.prototype == kind)).nonzero()[:, 0]
        if not len(members):
            continue
        usual = usual_frame(elements[elements.prototype == kind])
        radius = 1.15 * float(torch.linalg.matrix_norm(usual, 2))
        frames = torch.cat([turns * size for size in (0.87, 1.0, 1.15)]) @ usual
        stamps = _stamps(knots, frames / radius, _TEMPLATE)
        # Halfway between its own size and the usual one, since a hidden part makes a mask too small.
        sizes = (usual.det() * inverse[members].det()).abs() ** -0.25
        side = _TEMPLATE + 2 * _PLAY
        window = torch.eye(2) * (radius * side / _TEMPLATE * sizes)[:, None, None]
        colors = F.avg_pool2d(cut_patches(target, center[members], window, 2 * side), 2)
        owner = cut_patches(labels[None, None] + 1.0, center[members], window, 2 * side, "nearest") - 1
        mine, bare = (F.avg_pool2d((owner == value).float(), 2) for value in (ids[members, None, None, None], 0))
        gain = elements.color[members, :, :3].sum(2).clamp(min=0.2)
        colors = (colors - elements.color[members, :, 3, None, None]) / gain[..., None, None]
        # Covering one's own pixel earns 1 less the colour error; covering background costs 1.
        picture = torch.cat(
            [8 * mine * colors, mine - bare - 4 * mine * colors.square().sum(1, keepdim=True), -4 * mine], 1
        )
        power = stamps[:, :3].square().sum(1, keepdim=True) / stamps[:, 3:].clamp(min=1e-3)
        scores = F.conv2d(picture, torch.cat([stamps, power], 1))
        which, row, column = torch.unravel_index(scores.flatten(1).argmax(1), scores.shape[1:])
        center[members] += (torch.stack([column, row], 1) - _PLAY) * (2 * radius / _TEMPLATE * sizes)[:, None]
        inverse[members] = torch.linalg.inv(frames[which] * sizes[:, None, None])
    better = _misfit(prototypes, replace(elements, center=center, inverse=inverse), target, labels, ids) < costs
    center[~better], inverse[~better] = elements.center[~better], elements.inverse[~better]
    return replace(elements, center=center, inverse=inverse)


def _misfit(prototypes: list[Tensor], elements: Elements, target: Tensor, labels: Tensor, ids: Tensor) -> Tensor:
    """For each element alone: its mask left bare, background covered and colour error, over its mask's area."""
    raster = Raster(elements, *labels.shape)
    area = torch.bincount(labels.flatten(), minlength=int(ids.max()) + 1)[ids].clamp(min=1)
    if not raster.layers:
        return torch.ones(len(elements))
    colors, alpha = raster.fragments(prototypes, elements)
    wanted, owner = (raster.to_tiles(part)[:, raster.slot] for part in (target, labels[None, None] + 1))
    earned = (owner[0] == ids[raster.element, None] + 1) * (1 - 4 * (colors - wanted).square().sum(0)) - 1.0 * (
        owner[0] == 1
    )
    return 1 - torch.zeros(len(elements)).index_add_(0, raster.element, (alpha * earned).sum(1)) / area


@torch.no_grad()
def missed_elements(
    prototypes: list[Tensor], elements: Elements, target: Tensor, background: Tensor, least_gain: float
) -> Elements:
    """New elements where a prototype explains the residual and leaves nothing unexplained around itself."""
    raster, plain = Raster(elements, *target.shape[2:]), background.mean((2, 3), keepdim=True)
    cover = raster.render(prototypes, elements, F.pad(background, (0, 0, 0, 0, 0, 1)), torch.ones(len(elements), 1))[
        0, 3
    ]
    free = (1 - cover).numpy()
    residual = np.ascontiguousarray(((target - plain)[0] * (1 - cover)).permute(1, 2, 0))
    found = [elements[:0]]
    for kind in elements.prototype.unique().tolist():
        usual = usual_frame(elements[elements.prototype == kind])
        half = math.ceil(1.25 * float(torch.linalg.matrix_norm(usual, 2)))
        frames = rotation(torch.arange(8) * math.pi / 4) @ usual
        stamps = _stamps(prototypes[kind], frames / (half + 0.5), 2 * half + 1)
        energy, gains = (residual**2).sum(2), []
        for stamp in (stamps[:, :3] - plain * stamps[:, 3:]).permute(0, 2, 3, 1).contiguous().numpy():
            match = sum(_correlate(residual[..., channel], stamp[..., channel]) for channel in range(3))
            gains.append((2 * match - _correlate(free, (stamp**2).sum(2))) / 6)
        best = np.max(gains, 0)
        peaks = (best > max(least_gain, 1e-3)) & (best == cv2.dilate(best, np.ones((half, half), np.uint8)))
        rows, columns = np.nonzero(peaks)
        around = _correlate(energy, np.ones((2 * half + 1,) * 2, np.float32))[rows, columns] / 6
        rows, columns = (axis[best[rows, columns] > 0.6 * around] for axis in (rows, columns))
        center = torch.tensor(np.column_stack([columns, rows]) + 0.5, dtype=torch.float32)
        found.append(Elements.at(center, torch.linalg.inv(frames)[np.argmax(gains, 0)[rows, columns]], kind))
    candidates = Elements.join(found)
    new = np.arange(len(candidates) + len(elements)) < len(candidates)
    limits = np.where(new, least_gain, -np.inf), np.where(new, 0.3, 2)
    verdict = select(prototypes, Elements.join([candidates, elements]), target, plain.expand_as(target), *limits)
    return candidates[(verdict.kept & (verdict.explained > 0.7))[new]]


def _correlate(picture: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.filter2D(picture, -1, kernel, borderType=cv2.BORDER_CONSTANT)
