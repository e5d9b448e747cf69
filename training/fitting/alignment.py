"""A first prototype and first poses for one kind, from the counter's masks."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.common.geometry import rotation
from training.fitting.patches import as_floats, cut_owners, cut_patches, patch_coordinates
from training.networks.masks import Masks
from training.scene.elements import Elements

_REACH = 3.0  # of a first frame, in standard deviations of the mask; less cuts off tips, more takes in neighbours
_HIDDEN_TRUST = 0.3  # how far a neighbour's pixel shows that an object is not there, and not merely behind it
_BLACK_LEVEL = 0.1  # added before colours are divided; less turns the noise of dark objects into large gains

_TURNS = 24  # angles that are tried: exactness against time
_COARSE = 20  # side of the patches that are compared, likewise
_PATTERN_WEIGHT = 0.2  # of an object's inner pattern beside its outline; more lets highlights decide the turn
_ELONGATION_WEIGHT = 5.0  # of its elongation beside its outline
_TURN_PENALTY = 0.08  # a turn must fit about this much better than none, or round objects would spin with the noise
_MOST_SEEDS = 24  # objects that are tried as the first template: a more typical one against time

_OUTLINE_SIDE, _OUTLINE_ZOOM = 40, 1.3  # the kind's outline is sought in patches of this side, this much wider
_OUTLINE_SHARE = 0.25  # of the objects that must cover a place for it to lie in the outline
_MARGIN = 1.12  # frame over outline: room for the outline to grow, against the prototype's resolution

_ELEMENTS_PER_KNOT = 3  # fewer would let knots copy single objects
_MOST_KNOTS = 12  # more variety against time
_KNOT_REACH = 1.2  # in knot spacings: how far off an object still adds to a knot; more is smoother and less distinct


class _Patches(NamedTuple):
    colors: Tensor  # (N, 3, S, S)
    mask: Tensor  # (N, 1, S, S) 1 on the object itself
    known: Tensor  # (N, 1, S, S) how far `mask` is to be trusted: little behind a neighbour, and not off the canvas

    @property
    def cover(self) -> Tensor:
        """(1, S, S) the share of the objects that cover each place."""
        return self.mask.sum(0) / self.known.sum(0).clamp(min=0.5)


@dataclass(frozen=True)
class _Kind:
    target: Tensor  # (1, 3, H, W)
    labels: Tensor  # (H, W)
    ids: Tensor  # (N,) its objects' values in `labels`

    def patches(self, center: Tensor, frame: Tensor, side: int) -> _Patches:
        owner = cut_owners(self.labels, center, frame, side)
        mask = (owner == self.ids[:, None, None, None]).float()
        known = mask + (owner == 0) + _HIDDEN_TRUST * (owner > 0) * (1 - mask)
        return _Patches(cut_patches(self.target, center, frame, side), mask, known)


def align(target: Tensor, labels: Tensor, masks: Masks, members: np.ndarray, side: int) -> tuple[Tensor, Elements]:
    """The (knots, 4, side, side) prototype and the elements of the objects that have the (N,) indices `members`.

    `target` is (1, 3, H, W) in 0-1, and `masks` measures the (H, W) `labels`.
    """
    kind = _Kind(target, labels, torch.from_numpy(members + 1))
    center = as_floats(masks.center[members])
    covariance = as_floats(masks.covariance[members])
    mean_color = as_floats(masks.color[members] / 255)

    # Seen through its own second moments, every mask is about round, and only a turn or a flip is left to find.
    frame = _REACH * _matrix_root(covariance)
    frame = frame @ _best_turns(kind.patches(center, frame, 2 * _COARSE), frame)
    center, frame = _around_outline(kind, center, frame)

    # Each object's own colour goes into its element, so that the prototype is made of what they have in common.
    patches = kind.patches(center, frame, side)
    gain = (mean_color + _BLACK_LEVEL) / (mean_color.mean(0) + _BLACK_LEVEL)
    neutral = (patches.colors + _BLACK_LEVEL) / gain[..., None, None] - _BLACK_LEVEL
    color = torch.cat([torch.diag_embed(gain), _BLACK_LEVEL * (gain[..., None] - 1)], 2)

    knots, appearance = _first_knots(patches._replace(colors=neutral), mean_color.mean(0))
    return knots, replace(Elements.at(center, torch.linalg.inv(frame)), color=color, appearance=appearance)


def _matrix_root(covariance: Tensor) -> Tensor:
    """Of (N, 2, 2), kept invertible for a mask that is a line or empty."""
    values, vectors = torch.linalg.eigh(covariance)
    return vectors * values.clamp(min=0.05).sqrt()[..., None, :] @ vectors.mT


def _around_outline(kind: _Kind, center: Tensor, frame: Tensor) -> tuple[Tensor, Tensor]:
    """The centres and frames in which the kind's common outline just fills the patch."""
    outline = kind.patches(center, frame * _OUTLINE_ZOOM, _OUTLINE_SIDE).cover[0] > _OUTLINE_SHARE
    if not outline.any():
        return center, frame
    along = _OUTLINE_ZOOM * patch_coordinates(_OUTLINE_SIDE)
    xs, ys = along[outline.any(0)], along[outline.any(1)]
    low, high = torch.stack([xs.min(), ys.min()]), torch.stack([xs.max(), ys.max()])
    half_size = (high - low) / 2 + 0.04  # to the outer edges of those pixels
    return center + frame @ ((low + high) / 2), frame * half_size * _MARGIN


def _first_knots(patches: _Patches, usual_color: Tensor) -> tuple[Tensor, Tensor]:
    """Order the objects by how they look, and average neighbours in that order: the knots, and (N,) appearances."""
    colors, mask, known = patches
    seen = mask.sum(0)
    mean = (colors * mask).sum(0) / seen.clamp(min=1e-3) + (seen == 0) * usual_color[:, None, None]
    # Colour decides the order more than the outline does, and fine detail not at all.
    deviation = torch.cat([(colors - mean) * mask, 0.1 * (mask - mask.mean(0))], 1)
    appearance = principal_rank(F.adaptive_avg_pool2d(deviation, 12).flatten(1))

    count = min(max(len(colors) // _ELEMENTS_PER_KNOT, 2), _MOST_KNOTS)
    spacings = (torch.linspace(0, 1, count)[:, None] - appearance).abs() * (count - 1)
    nearness = (_KNOT_REACH - spacings).clamp(min=0)  # (knots, N)

    def average(values: Tensor, weights: Tensor, overall: Tensor) -> Tensor:
        """For each knot. The whole kind's value counts as one more object, and so fills what the others hide."""
        total = torch.tensordot(nearness, values * weights, 1)
        return (total + overall) / (torch.tensordot(nearness, weights, 1) + 1)

    knots = torch.cat([average(colors, mask, mean), average(mask, known, patches.cover)], 1)
    return knots.clamp(0, 1), appearance


def principal_rank(rows: Tensor) -> Tensor:
    """The (N,) rank, from 0 to 1, of each of (N, D) rows along the direction in which they differ most."""
    centred = rows - rows.mean(0)
    along = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[0]
    # The direction's sign is arbitrary, so the most unusual row is put on the high side.
    if along[centred.norm(dim=1).argmax()] < 0:
        along = -along
    return (along.argsort().argsort() + 0.5) / len(rows)


def turn_candidates() -> tuple[Tensor, Tensor]:
    """(T, 2, 2) rotations, then the same mirrored; and (T,) how far each is from no change, 0 to 1.5."""
    angles = torch.arange(_TURNS) * 2 * math.pi / _TURNS
    turns = rotation(angles)
    cost = (angles / 2).sin().abs().sqrt()
    mirrored = turns * torch.tensor([-1.0, 1])
    return torch.cat([turns, mirrored]), torch.cat([cost, cost * 0.5 + 1])


def _best_turns(patches: _Patches, frame: Tensor) -> Tensor:
    """(N, 2, 2): for each object, the turn that makes it most like the others."""
    turns, cost = turn_candidates()
    turned = _turned_descriptions(patches, frame, turns)
    energy = turned.square().sum(2)

    def closest(template: Tensor) -> torch.return_types.min:
        """Each object's least squared distance from the template, and the turn that gives it."""
        distance = energy - 2 * turned @ template + template.square().sum()
        return (distance * (1 + _TURN_PENALTY * cost)).min(1)

    # Start from the most typical object, and then alternate between turning all to the template and averaging them.
    seeds = turned[:: math.ceil(len(turned) / _MOST_SEEDS), 0]
    template = min(seeds, key=lambda seed: float(closest(seed).values.sqrt().mean()))
    for _ in range(4):
        choice = closest(template).indices
        template = turned[torch.arange(len(turned)), choice].mean(0)
    return turns[choice]


def _turned_descriptions(patches: _Patches, frame: Tensor, turns: Tensor) -> Tensor:
    """(N, T, D): each object's pattern, outline and elongation under each of the T turns."""
    colors, mask, _ = patches
    mean = (colors * mask).sum((2, 3), keepdim=True) / mask.sum((2, 3), keepdim=True).clamp(min=1)
    pattern = (colors - mean) * mask
    contrast = pattern.square().mean((1, 2, 3), keepdim=True).sqrt()
    pattern = pattern / (contrast + 0.02)  # the floor keeps a plain object's noise from becoming a pattern
    coarse = F.avg_pool2d(torch.cat([_PATTERN_WEIGHT * pattern, mask], 1), 2)

    # All the turns' grids are stacked into one tall grid, so that one call samples them.
    grids = F.affine_grid(F.pad(turns, (0, 1)), [len(turns), 1, _COARSE, _COARSE], align_corners=False)
    tall = F.grid_sample(coarse, grids.flatten(0, 1).expand(len(coarse), -1, -1, -1), align_corners=False)
    turned = tall.unflatten(2, (len(turns), -1)).transpose(1, 2).flatten(2)

    # The frames hide elongation from the patches, so it is compared beside them.
    shape = frame / frame.det().sqrt()[:, None, None]
    shapes = turns.mT @ shape[:, None] @ turns
    return torch.cat([turned, _ELONGATION_WEIGHT * shapes.flatten(2)], 2)
