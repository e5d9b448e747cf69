"""A first prototype and first poses for one kind, from the counter's masks."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import leaves_list, linkage
from torch import Tensor
from torch.nn import functional as F

from training.common.geometry import rotation
from training.fitting.objects import MaskMoments
from training.fitting.patches import as_floats, cut_owners, cut_patches, patch_coordinates
from training.scene.elements import Elements

_REACH = 3.0  # of a first frame, in standard deviations of the mask; less cuts off tips, more takes in neighbours
_HIDDEN_TRUST = 0.3  # how far a neighbour's pixel shows that an object is not there, and not merely behind it
_BLACK_LEVEL = 0.1  # added before colours are divided; less turns the noise of dark objects into large gains

_TURNS = 24  # angles that are tried: exactness against time
_COARSE = 20  # side of the patches that are compared, likewise
_PATTERN_WEIGHT = 0.5  # of an object's inner pattern beside its outline; more lets highlights decide the turn
_RIM = 3  # pixels of a patch; this near its mask's edge, a pattern may be a shadow or the ground
_ELONGATION_WEIGHT = 5.0  # of its elongation beside its outline
_TURN_PENALTY = 0.08  # a turn must fit about this much better than none, or round objects would spin with the noise
_MOST_SEEDS = 24  # objects that are tried as the first template: a more typical one against time

_OUTLINE_SIDE, _OUTLINE_ZOOM = 40, 1.3  # the kind's outline is sought in patches of this side, this much wider
_OUTLINE_SHARE = 0.25  # of the objects that must cover a place for it to lie in the outline
_MARGIN = 1.2  # frame over outline: room for the outline to grow, against the prototype's resolution

_ELEMENTS_PER_KNOT = 2  # fewer would let knots copy single objects
_MOST_KNOTS = 48  # more variety against time
_OUTLINE_WEIGHT = 0.15  # of an object's outline beside its colours, in choosing those that share a knot
_MOST_ORDERED = 400  # objects; beyond that, the best order of a tree's leaves takes seconds to find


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


def align(
    target: Tensor, labels: Tensor, masks: MaskMoments, members: np.ndarray, side: int
) -> tuple[Tensor, Elements]:
    """A (2, 4, side, side) prototype with equal knots, and the elements of the objects with the indices `members`.

    `target` is (1, 3, H, W) in 0-1, and `masks` measures the (H, W) `labels`.
    """
    kind = _Kind(target, labels, torch.from_numpy(members + 1))
    center = as_floats(masks.center[members])
    covariance = as_floats(masks.covariance[members])
    mean_color = as_floats(masks.color[members] / 255)

    # Seen through its own second moments, every mask is about round, and only a turn or a flip is left to find.
    frame = _REACH * matrix_root(covariance)
    frame = frame @ _best_turns(kind.patches(center, frame, 2 * _COARSE), frame)
    center, frame = _around_outline(kind, center, frame)

    # Each object's own colour goes into its element, so that the prototype is made of what they have in common.
    patches = kind.patches(center, frame, side)
    gain = (mean_color + _BLACK_LEVEL) / (mean_color.mean(0) + _BLACK_LEVEL)
    neutral = (patches.colors + _BLACK_LEVEL) / gain[..., None, None] - _BLACK_LEVEL
    color = torch.cat([torch.diag_embed(gain), _BLACK_LEVEL * (gain[..., None] - 1)], 2)

    seen = patches.mask.sum(0)
    mean = (neutral * patches.mask).sum(0) / seen.clamp(min=1e-3) + (seen == 0) * mean_color.mean(0)[:, None, None]
    common = torch.cat([mean, patches.cover]).clamp(0, 1)
    return common.repeat(2, 1, 1, 1), replace(Elements.at(center, torch.linalg.inv(frame)), color=color)


def matrix_root(covariance: Tensor) -> Tensor:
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


def spread_knots(
    target: Tensor, labels: Tensor, ids: Tensor, knots: Tensor, elements: Elements
) -> tuple[Tensor, Tensor]:
    """From a kind's common prototype and its well-placed elements: knots that differ as they do, and (N,) appearances.

    The objects are put in an order in which like is next to like, and each knot averages some neighbours in it.
    """
    common = knots.mean(0)
    frames = torch.linalg.inv(elements.inverse)
    colors, mask, known = _Kind(target, labels, ids).patches(elements.center, frames, common.shape[1])
    drawn = torch.einsum("nij,jyx->niyx", elements.color, torch.cat([common[:3], torch.ones_like(common[3:])]))
    gain = elements.color[..., :3].sum(2).clamp(min=0.5)[..., None, None]
    residual = torch.cat([(colors - drawn) / gain * mask, (mask - common[3:]) * known], 1)
    # The outline decides the order less than colour does, and fine detail not at all.
    coarse = F.adaptive_avg_pool2d(residual * torch.tensor([1, 1, 1, _OUTLINE_WEIGHT])[:, None, None], 12)
    appearance = rank_by_likeness(coarse.flatten(1))

    count = min(max(len(colors) // _ELEMENTS_PER_KNOT, 2), _MOST_KNOTS)
    spacings = (torch.linspace(0, 1, count)[:, None] - appearance).abs() * (count - 1)
    nearness = (1 - spacings).clamp(min=0)  # (knots, N)
    # The common prototype counts as one more object, and so fills what the others hide.
    weights = torch.cat([mask.expand(-1, 3, -1, -1), known], 1)
    change = torch.tensordot(nearness, residual, 1) / (torch.tensordot(nearness, weights, 1) + 1)
    return (common + change).clamp(0, 1), appearance


def rank_by_likeness(rows: Tensor) -> Tensor:
    """The (N,) place, from 0 to 1, of each of (N, D) rows in an order in which neighbours are alike."""
    if len(rows) < 3:
        return (torch.arange(len(rows)) + 0.5) / len(rows)
    tree = linkage(rows.numpy(), "ward", optimal_ordering=len(rows) <= _MOST_ORDERED)
    return as_floats((np.argsort(leaves_list(tree)) + 0.5) / len(rows))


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

    def closest(templates: Tensor) -> torch.return_types.min:
        """(N, S): each object's least squared distance from each of (S, D) templates, and the turn that gives it."""
        distance = energy[..., None] - 2 * (turned @ templates.T) + templates.square().sum(1)
        return (distance.clamp(min=0) * (1 + _TURN_PENALTY * cost[:, None])).min(1)

    # Start from the most typical object, and then alternate between turning all to the template and averaging them.
    seeds = turned[:: math.ceil(len(turned) / _MOST_SEEDS), 0]
    template = seeds[closest(seeds).values.sqrt().mean(0).argmin()]
    for _ in range(4):
        choice = closest(template[None]).indices[:, 0]
        template = turned[torch.arange(len(turned)), choice].mean(0)
    return turns[choice]


def _turned_descriptions(patches: _Patches, frame: Tensor, turns: Tensor) -> Tensor:
    """(N, T, D): each object's pattern, outline and elongation under each of the T turns."""
    colors, mask, _ = patches
    inner = (F.avg_pool2d(mask, 2 * _RIM + 1, 1, _RIM) > 0.99).float()
    mean = (colors * inner).sum((2, 3), keepdim=True) / inner.sum((2, 3), keepdim=True).clamp(min=1)
    pattern = (colors - mean) * inner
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
