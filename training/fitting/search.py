"""Steps that gradient descent cannot take: turning an element right round, and finding one that was missed.

Pictures are (1, 3, H, W) in 0-1, and the (N,) `ids` are the elements' values in the (H, W) `labels`.
"""

import math
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.common.geometry import rotation
from training.fitting.alignment import turn_candidates
from training.fitting.patches import as_floats, cut_owners, cut_patches
from training.fitting.selection import GAIN_DIVISOR, select
from training.scene.elements import Elements, usual_frame
from training.scene.renderer import Raster

# These four trade the reach of the search for time.
_MOST_RETRIED = 120  # elements
_SIZES = 0.87, 1.0, 1.15  # beside an element's likely one
_TEMPLATE = 20  # side of a template
_PLAY = 3  # how many of its pixels it may shift either way
_COLOR_WEIGHT = 4  # of a pixel's squared colour error, beside the 1 that it earns; more trusts colours over masks
_DISTORTION = 0.03  # the misfit that an unusual shape costs; more completes hidden objects, and evens out unlike ones
_TURN_COST = 0.01  # the misfit that a half turn costs; it decides only where the picture does not
_LEAST_SPREAD = 0.03  # of a kind's shapes, however alike they are
_LEAST_SAVING = 0.01  # of misfit; with less, round objects would spin with the noise

# What a missed object must show. Laxer limits find more objects, and invent more.
_ANGLES = 8  # at which it is sought
_LEAST_OF_SURROUNDINGS = 0.6  # its gain over all the error around it, so that it is no part of something larger
_LEAST_EXPLAINED = 0.7  # its gain over the error where it shows
_MOST_NEW_OVERLAP = 0.3  # IoU with the other elements


def _stamps(knots: Tensor, frames: Tensor, side: int) -> Tensor:
    """(T, 4, side, side): the mean of the knots through (T, 2, 2) frames, in units of half the side.

    Their colours are multiplied by their opacity.
    """
    mean = knots.mean(0, keepdim=True)
    premultiplied = torch.cat([mean[:, :3] * mean[:, 3:], mean[:, 3:]], 1)
    transforms = F.pad(torch.linalg.inv(frames), (0, 1))
    grid = F.affine_grid(transforms, [len(frames), 4, 2 * side, 2 * side], align_corners=False)
    twice_as_large = F.grid_sample(premultiplied.expand(len(frames), -1, -1, -1), grid, align_corners=False)
    return F.avg_pool2d(twice_as_large, 2)


def _radius(frame: Tensor) -> float:
    """A frame's longer half-axis, in pixels."""
    return float(torch.linalg.matrix_norm(frame, 2))


@torch.no_grad()
def better_poses(prototypes: list[Tensor], elements: Elements, target: Tensor, labels: Tensor, ids: Tensor) -> Elements:
    """Try every turn, mirror image and a few sizes and shifts for the elements that fit their masks worst."""
    misfit = _misfit(prototypes, elements, target, labels, ids)
    doubtful = torch.zeros(len(elements), dtype=torch.bool)
    doubtful[misfit.argsort(descending=True)[:_MOST_RETRIED]] = True
    center, inverse = elements.center.clone(), elements.inverse.clone()
    saving = torch.zeros(len(elements))
    for kind, knots in enumerate(prototypes):
        of_kind = elements.prototype == kind
        retried = doubtful & of_kind
        if retried.any():
            usual = usual_frame(elements[of_kind])
            center[retried], inverse[retried] = _search(knots, usual, elements[retried], target, labels, ids[retried])
            # A half-hidden object fits a squashed pose as well as its true one. Its like tell which it is.
            before, after = (_distortion(each[of_kind], usual) for each in (elements.inverse, inverse))
            spread = before.median() + _LEAST_SPREAD
            saving[of_kind] = _DISTORTION * ((before / spread).square().log1p() - (after / spread).square().log1p())

    saving += misfit - _misfit(prototypes, replace(elements, center=center, inverse=inverse), target, labels, ids)
    better = saving > _LEAST_SAVING
    center[~better], inverse[~better] = elements.center[~better], elements.inverse[~better]
    return replace(elements, center=center, inverse=inverse)


def _distortion(inverse: Tensor, usual: Tensor) -> Tensor:
    """(N,) how far each of (N, 2, 2) poses is from a turn of the `usual` frame, in logarithms of lengths."""
    return torch.linalg.svdvals(usual @ inverse).log().norm(dim=1)


def _search(
    knots: Tensor, usual: Tensor, elements: Elements, target: Tensor, labels: Tensor, ids: Tensor
) -> tuple[Tensor, Tensor]:
    """The `center` and `inverse` of each element's best template, for a kind whose usual frame is (2, 2) `usual`."""
    turns, oddness = turn_candidates()
    frames = torch.cat([turns * size for size in _SIZES]) @ usual
    radius = max(_SIZES) * _radius(usual)
    stamps = _stamps(knots, frames / radius, _TEMPLATE)

    # Beside the usual size: halfway to its own, since a hidden part makes a mask too small.
    sizes = (usual.det() * elements.inverse.det()).abs() ** -0.25
    side = _TEMPLATE + 2 * _PLAY
    window = torch.eye(2) * (radius * side / _TEMPLATE * sizes)[:, None, None]
    owner = cut_owners(labels, elements.center, window, 2 * side)
    mask = (owner == ids[:, None, None, None]).float()
    mine = F.avg_pool2d(mask, 2)
    bare = F.avg_pool2d((owner == 0).float(), 2)
    # Only its own pixels give a cell its colour: with the ground's mixed in, a template too small would score best.
    colors = F.avg_pool2d(mask * cut_patches(target, elements.center, window, 2 * side), 2) / mine.clamp(min=0.25)
    # Undo each element's colour transform, roughly, so that all can be compared with the same stamps.
    gain = elements.color[:, :, :3].sum(2).clamp(min=0.2)
    colors = (colors - elements.color[:, :, 3, None, None]) / gain[..., None, None]

    # The score is what `_misfit` calls earned. With |stamp - colour|^2 multiplied out, each of its terms is a map of
    # the picture times a map of the stamp, so that one convolution scores every template at every shift.
    with_color = 2 * _COLOR_WEIGHT * mine * colors
    with_alpha = mine - bare - _COLOR_WEIGHT * mine * colors.square().sum(1, keepdim=True)
    with_power = -_COLOR_WEIGHT * mine
    power = stamps[:, :3].square().sum(1, keepdim=True) / stamps[:, 3:].clamp(min=1e-3)
    scores = F.conv2d(torch.cat([with_color, with_alpha, with_power], 1), torch.cat([stamps, power], 1))

    scores -= _TURN_COST * mine.sum((1, 2, 3), keepdim=True) * oddness.repeat(len(_SIZES))[:, None, None]
    template, row, column = torch.unravel_index(scores.flatten(1).argmax(1), scores.shape[1:])
    pixels_per_step = 2 * radius / _TEMPLATE * sizes
    shift = (torch.stack([column, row], 1) - _PLAY) * pixels_per_step[:, None]
    return elements.center + shift, torch.linalg.inv(frames[template] * sizes[:, None, None])


def _misfit(prototypes: list[Tensor], elements: Elements, target: Tensor, labels: Tensor, ids: Tensor) -> Tensor:
    """(N,) for each element alone: its mask left bare, background covered and colour error, over its mask's area."""
    raster = Raster(elements, *labels.shape)
    if not raster.layers:
        return torch.ones(len(elements))
    colors, alpha = raster.fragments(prototypes, elements)
    color_error = (colors - raster.under_fragments(target)).square().sum(0)
    owner = raster.under_fragments(labels[None, None] + 1)[0] - 1  # -1 off the canvas
    mine, bare = owner == ids[raster.element, None], owner == 0
    # Covering one's own pixel earns 1 less the colour error; covering background costs 1.
    earned = mine * (1 - _COLOR_WEIGHT * color_error) - bare.float()
    total = torch.zeros(len(elements)).index_add_(0, raster.element, (alpha * earned).sum(1))
    areas = torch.bincount(labels.flatten(), minlength=int(ids.max()) + 1)
    return 1 - total / areas[ids].clamp(min=1)


@torch.no_grad()
def missed_elements(
    prototypes: list[Tensor], elements: Elements, target: Tensor, background: Tensor, least_gain: float
) -> Elements:
    """New elements where a prototype explains the residual and leaves nothing unexplained around itself."""
    height, width = target.shape[2:]
    plain = background.mean((2, 3), keepdim=True)
    # A tag of 1 on every element renders how much they cover.
    raster, tags = Raster(elements, height, width), torch.ones(len(elements), 1)
    uncovered = 1 - raster.render(prototypes, elements, torch.zeros(1, 4, height, width), tags)[0, 3]
    residual = ((target - plain)[0] * uncovered).permute(1, 2, 0).contiguous().numpy()

    found = [elements[:0]]
    for kind in elements.prototype.unique().tolist():
        usual = usual_frame(elements[elements.prototype == kind])
        center, inverse = _matches(prototypes[kind], usual, residual, uncovered.numpy(), plain, least_gain)
        found.append(Elements.at(center, inverse, kind))
    candidates = Elements.join(found)

    # They are judged behind the present elements, all of which stay.
    together = Elements.join([candidates, elements])
    new = np.arange(len(together)) < len(candidates)
    least_gains, most_overlaps = np.where(new, least_gain, -np.inf), np.where(new, _MOST_NEW_OVERLAP, np.inf)
    verdict = select(prototypes, together, target, plain.expand_as(target), least_gains, most_overlaps)
    convincing = verdict.kept & (verdict.explained > _LEAST_EXPLAINED)
    return candidates[convincing[new]]


def _matches(
    knots: Tensor, usual: Tensor, residual: np.ndarray, uncovered: np.ndarray, plain: Tensor, least_gain: float
) -> tuple[Tensor, Tensor]:
    """The `center` and `inverse` of each place where one prototype would lower the (H, W, 3) residual most."""
    half = math.ceil(1.25 * _radius(usual))  # with a rim, in which a larger thing would show
    side = 2 * half + 1
    frames = rotation(torch.arange(_ANGLES) * math.pi / (_ANGLES / 2)) @ usual
    stamps = _stamps(knots, frames / (side / 2), side)
    over_plain = (stamps[:, :3] - plain * stamps[:, 3:]).permute(0, 2, 3, 1).contiguous().numpy()
    gains = []
    for stamp in over_plain:
        # |residual|^2 - |residual - stamp|^2, at every place
        match = sum(_correlate(residual[..., channel], stamp[..., channel]) for channel in range(3))
        gains.append((2 * match - _correlate(uncovered, (stamp**2).sum(2))) / GAIN_DIVISOR)

    best = np.max(gains, 0)
    is_peak = best == cv2.dilate(best, np.ones((half, half), np.uint8))
    error_around = _correlate((residual**2).sum(2), np.ones((side, side), np.float32)) / GAIN_DIVISOR
    pays = (best > max(least_gain, 1e-3)) & (best > _LEAST_OF_SURROUNDINGS * error_around)
    rows, columns = np.nonzero(is_peak & pays)
    center = as_floats(np.column_stack([columns, rows]) + 0.5)
    return center, torch.linalg.inv(frames)[np.argmax(gains, 0)[rows, columns]]


def _correlate(picture: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.filter2D(picture, -1, kernel, borderType=cv2.BORDER_CONSTANT)
