"""The default fit: the counter gives scale, groups and first positions, and gradient descent does the rest."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.fitting.alignment import align, spread_knots
from training.fitting.ground import separate_ground
from training.fitting.layering import restack
from training.fitting.misfit import Target, misfit
from training.fitting.objects import Objects, mask_moments
from training.fitting.patches import as_channels, zoomed
from training.fitting.priors import element_prior, prototype_pull, support
from training.fitting.refinement import Refinement
from training.fitting.search import better_poses, missed_elements
from training.fitting.selection import select
from training.scene.elements import SIDE, Elements

# The working resolution and the steps trade detail for time.
_SMALLEST_OBJECT, _LARGEST_OBJECT = 14, 40  # pixels across while fitting
_OBJECT_PIXELS = 70_000  # of all objects together: the budget that picks a size between those
_MOST_PIXELS = 3_000_000  # of the whole picture, which bounds memory
_TEXELS = 1.25  # across a prototype, for each pixel across an object; more would be noise that no pixel checks
_FEWEST_TEXELS = 20
_STEPS = 30, 25, 130

_MASK_WEIGHT = 0.0015  # of the counter's masks beside the colours; more keeps their errors, less lets elements wander
_MOST_WARP = 0.35  # in one descent; more mends a worse first frame, and lets elements stretch over their neighbours

_SURE_SCORE = 0.5  # a detection with a higher one is kept whatever it gains
_MOST_OVERLAP = 0.9  # IoU; only near copies are dropped, since objects in a pile do overlap
# Shares of the median element's gain. Higher ones lose faint objects; lower ones keep or invent false ones.
_GAIN_TO_STAY, _GAIN_TO_JOIN = 0.02, 0.35


def fit_fast(image: np.ndarray, objects: Objects, revise: bool) -> tuple[list[Tensor], Elements, np.ndarray]:
    """A (knots, 4, 64, 64) prototype for each kind; the elements; and (N,) the label of each one's object, or 0.

    With `revise`, objects may be dropped and added. Elements are in the pixels of the (H, W, 3) uint8 `image`. All of
    the work is done on the CPU.
    """
    problem = _Problem(image, objects)
    # Poses are found with one look for each kind. With several, a knot would adapt to a wrong pose and hide it.
    problem.rearrange()
    problem.descend(_STEPS[0], pace=1.0)
    problem.rearrange()
    problem.descend(_STEPS[1], pace=0.8)
    if revise:
        problem.reselect()
    problem.diversify()
    problem.descend(_STEPS[2], pace=0.8)
    prototypes = [F.interpolate(knots, (SIDE, SIDE), mode="bicubic").clamp(0, 1) for knots in problem.prototypes]
    zoom_x, zoom_y = problem.zoom
    return prototypes, problem.elements.resized((1 / zoom_x, 1 / zoom_y)), problem.ids.numpy()


def _working_zoom(image: np.ndarray, sizes: np.ndarray) -> float:
    """For objects that are (N,) `sizes` pixels across."""
    size = float(np.median(sizes))
    affordable = size * math.sqrt(_OBJECT_PIXELS / (sizes**2).sum())
    wanted = np.clip(affordable, _SMALLEST_OBJECT, _LARGEST_OBJECT) / size
    useful = max(1, _SMALLEST_OBJECT / size)  # enlarging shows nothing new, so only tiny objects get it
    fits_memory = math.sqrt(_MOST_PIXELS / (image.shape[0] * image.shape[1]))
    return min(wanted, useful, fits_memory)


class _Problem:
    """Everything at the working resolution."""

    def __init__(self, image: np.ndarray, objects: Objects) -> None:
        zoom = _working_zoom(image, objects.sizes)
        pixels, self.zoom = zoomed(image, zoom)
        self.size = float(np.median(objects.sizes)) * zoom  # pixels across the usual object
        labels = objects.labels_at(*pixels.shape[:2])
        # Against the true local background, an element gains nothing by painting it.
        backdrop, labels = separate_ground(pixels, labels, self.size)
        self.target, self.background = as_channels(pixels), as_channels(backdrop)
        self.labels = torch.from_numpy(labels)
        self.scores = np.append(0, objects.scores)  # by label
        self.wanted = Target(pixels / np.float32(255), backdrop / np.float32(255), labels, _MASK_WEIGHT)

        masks = mask_moments(labels, pixels, len(objects))
        side = int(np.clip(_TEXELS * self.size, _FEWEST_TEXELS, SIDE))
        groups = [np.flatnonzero(objects.kinds == kind) for kind in np.unique(objects.kinds)]
        self.prototypes: list[Tensor] = []
        parts = []
        for index, members in enumerate(groups):
            knots, elements = align(self.target, self.labels, masks, members, side)
            self.prototypes.append(knots)
            parts.append(replace(elements, prototype=torch.full_like(elements.prototype, index)))
        self.elements = Elements.join(parts)
        self.ids = torch.from_numpy(np.concatenate(groups) + 1)  # each element's label; 0 if the counter missed it
        self._take(np.argsort(self.scores[self.ids], kind="stable"))  # the surest in front

    def _take(self, which: np.ndarray) -> None:
        self.elements, self.ids = self.elements[which], self.ids[which]

    def rearrange(self) -> None:
        """Try other poses, and another order of the layers."""
        self.elements = better_poses(self.prototypes, self.elements, self.target, self.labels, self.ids)
        self._take(restack(self.prototypes, self.elements, self.target, self.labels, self.ids))

    def diversify(self) -> None:
        """Give each prototype knots that differ, and each element its place among them."""
        for index, knots in enumerate(self.prototypes):
            members = self.elements.prototype == index
            if members.any():
                ids = torch.where(self.ids > 0, self.ids, len(self.scores))[members]  # label 0 is the ground's
                spread = spread_knots(self.target, self.labels, ids, knots, self.elements[members])
                self.prototypes[index], self.elements.appearance[members] = spread

    def reselect(self) -> None:
        """Drop the elements that do not pay for themselves, and add those that the residual asks for."""
        scene = self.prototypes, self.elements, self.target, self.background
        gain = select(*scene, least_gain=-np.inf, most_overlap=1).gain
        usual = max(float(np.median(gain)), 0.0)
        # What the counter is sure of may be as dark as its background, and so gain nothing.
        least_gain = np.where(self.scores[self.ids] > _SURE_SCORE, -np.inf, _GAIN_TO_STAY * usual)
        self._take(np.flatnonzero(select(*scene, least_gain, _MOST_OVERLAP).kept))

        added = missed_elements(self.prototypes, self.elements, self.target, self.background, _GAIN_TO_JOIN * usual)
        self.elements = Elements.join([added, self.elements])
        self.ids = torch.cat([self.ids.new_zeros(len(added)), self.ids])

    def descend(self, steps: int, pace: float) -> None:
        """Adjust the elements and the prototypes together. `pace` multiplies every learning rate."""
        if not len(self.elements):
            return
        changes = Refinement(self.elements, _MOST_WARP, rebound=True)
        knots = _LearnedKnots(self.prototypes, self.elements)
        # About how far each may move in a step. More arrives sooner, and jitters more.
        rates = [
            (changes.shift, 0.008 * self.size),
            (changes.warp, 0.012),
            (changes.tint, 0.008),
            (changes.slide, 0.012),
            (knots.shared, 0.015),
            (knots.own, 0.012),
        ]
        groups = [{"params": [tensor], "lr": rate * pace} for tensor, rate in rates]
        # Short memories suit so few steps.
        optimizer = torch.optim.Adam(groups, betas=(0.8, 0.95), eps=1e-6, fused=True)

        def loss(step: int, elements: Elements) -> Tensor:
            current = knots.current()
            # Times their gradient, the knots give a term that has that gradient.
            pull = prototype_pull(current, knots.owner, knots.users)
            prior = element_prior(changes.warp, elements.color) + torch.dot(current.flatten(), pull.flatten())
            return misfit(self.wanted, elements, self.ids, current, knots.counts) + self.size**2 * prior

        def hold_then_decay(step: int) -> float:
            return min(1, 1.6 * (1 - step / steps) + 0.05)

        self.elements = changes.descend(loss, optimizer, steps, hold_then_decay, knots.put_back_on_limits)
        self.prototypes = list(knots.current().detach().permute(0, 3, 1, 2).split(knots.counts))


class _LearnedKnots:
    """The K knots of all P prototypes: each is learned, and so is one change that a prototype's knots share."""

    def __init__(self, prototypes: list[Tensor], elements: Elements) -> None:
        self.counts = [len(knots) for knots in prototypes]
        self.owner = torch.repeat_interleave(torch.tensor(self.counts))  # (K,) each knot's prototype
        shown = torch.bincount(elements.prototype, minlength=len(prototypes))
        self.users = (shown / torch.tensor(self.counts))[self.owner]  # (K,) elements to a knot
        self._limit = torch.cat([support(knots) for knots in prototypes]).permute(0, 2, 3, 1).contiguous()
        start = torch.cat(prototypes).permute(0, 2, 3, 1).contiguous()  # (K, S, S, 4)
        self.shared = torch.zeros(len(prototypes), *start.shape[1:], requires_grad=True)
        self.own = (start * self._limit).requires_grad_()

    def current(self) -> Tensor:
        return self.shared.index_select(0, self.owner) + self.own

    def put_back_on_limits(self) -> None:
        shared = self.shared.index_select(0, self.owner)
        self.own.add_(shared).clamp_(0, 1).mul_(self._limit).sub_(shared)
