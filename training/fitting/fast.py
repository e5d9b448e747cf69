"""The default fit: the counter gives scale, groups and first positions, and gradient descent does the rest."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.counter.result import Count
from training.fitting.alignment import align
from training.fitting.ground import separate_ground
from training.fitting.layering import restack
from training.fitting.losses import reconstruction_loss
from training.fitting.patches import as_channels, zoomed
from training.fitting.priors import element_prior, prototype_prior, support
from training.fitting.refinement import Refinement
from training.fitting.search import better_poses, missed_elements
from training.fitting.selection import select
from training.networks.masks import Masks
from training.scene.elements import SIDE, Elements
from training.scene.renderer import Raster

# The working resolution and the steps trade detail for time.
_SMALLEST_OBJECT, _LARGEST_OBJECT = 14, 40  # pixels across while fitting
_OBJECT_PIXELS = 60_000  # of all objects together: the budget that picks a size between those
_MOST_PIXELS = 3_000_000  # of the whole picture, which bounds memory
_TEXELS = 1.25  # across a prototype, for each pixel across an object; more would be noise that no pixel checks
_FEWEST_TEXELS = 20
_STEPS = 40, 40, 110
_RASTER_STEPS = 8  # steps on one raster; more saves time, until elements move off their tiles

_MASK_WEIGHT = 0.012  # of the counter's masks beside the colours; more keeps their errors, less lets elements wander
_MOST_WARP = 0.35  # in one descent; more mends a worse first frame, and lets elements stretch over their neighbours
_GOLDEN_ANGLE = 2.39996  # radians; its multiples stay far apart on a circle

_SURE_SCORE = 0.5  # a detection with a higher one is kept whatever it gains
_MOST_OVERLAP = 0.9  # IoU; only near copies are dropped, since objects in a pile do overlap
# Shares of the median element's gain. Higher ones lose faint objects; lower ones keep or invent false ones.
_GAIN_TO_STAY, _GAIN_TO_JOIN = 0.02, 0.35


def fit_fast(image: np.ndarray, found: Count) -> tuple[list[Tensor], Elements]:
    """A (knots, 4, 64, 64) prototype for each key of `found.counts` that has objects, and the elements.

    Those are in the pixels of the (H, W, 3) uint8 `image`. All of the work is done on the CPU.
    """
    problem = _Problem(image, found)
    problem.descend(_STEPS[0], pace=1.0)
    problem.rearrange()
    problem.descend(_STEPS[1], pace=0.8)
    problem.rearrange()
    problem.reselect()
    problem.descend(_STEPS[2], pace=0.8)
    prototypes = [F.interpolate(knots, (SIDE, SIDE), mode="bicubic").clamp(0, 1) for knots in problem.prototypes]
    zoom_x, zoom_y = problem.zoom
    return prototypes, problem.elements.resized((1 / zoom_x, 1 / zoom_y))


def _working_zoom(image: np.ndarray, sizes: np.ndarray) -> float:
    """For objects that are (N,) `sizes` pixels across."""
    size = float(np.median(sizes))
    affordable = size * math.sqrt(_OBJECT_PIXELS / (sizes**2).sum())
    wanted = np.clip(affordable, _SMALLEST_OBJECT, _LARGEST_OBJECT) / size
    useful = max(1, _SMALLEST_OBJECT / size)  # enlarging shows nothing new, so only tiny objects get it
    fits_memory = math.sqrt(_MOST_PIXELS / (image.shape[0] * image.shape[1]))
    return min(wanted, useful, fits_memory)


def _tags(count: int) -> Tensor:
    """(count + 1, 3) a false colour for each label, and zero for the background.

    Rendered beside the true colours, these stand in for one mask an object: a wrong owner shows as a wrong tag.
    """
    angles = torch.arange(count + 1) * _GOLDEN_ANGLE
    tags = torch.stack([angles.cos(), angles.sin(), torch.ones_like(angles)], 1) * 0.7  # of about unit length
    tags[0] = 0
    return tags


class _Problem:
    """Everything at the working resolution."""

    def __init__(self, image: np.ndarray, found: Count) -> None:
        objects = found.detections
        zoom = _working_zoom(image, objects.sizes)
        pixels, self.zoom = zoomed(image, zoom)
        self.size = float(np.median(objects.sizes)) * zoom  # pixels across the usual object
        labels = objects.moved(np.array(self.zoom), np.zeros(2)).paint(*pixels.shape[:2])
        # Against the true local background, an element gains nothing by painting it.
        backdrop, labels = separate_ground(pixels, labels, self.size)
        self.target, self.background = as_channels(pixels), as_channels(backdrop)
        self.labels = torch.from_numpy(labels)
        self.scores = np.append(0, objects.scores)  # by label
        self.tags = _tags(found.total)  # by label

        masks = Masks(labels, pixels, found.total)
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
        # Short memories suit so few steps. Adam's usual epsilon would drown one element's gradients.
        optimizer = torch.optim.Adam(groups, betas=(0.8, 0.95), eps=1e-10, fused=True)

        behind = torch.cat([self.background, torch.zeros_like(self.background)], 1)  # colours, then tags
        wanted_tags = self.tags[self.labels].permute(2, 0, 1)[None]
        element_share = self.size**2 / self.labels.numel()  # of the picture; it puts the priors in the loss's units
        raster = Raster(self.elements, *self.labels.shape)

        def loss(step: int, elements: Elements) -> Tensor:
            nonlocal raster
            if step and step % _RASTER_STEPS == 0:
                raster = Raster(elements, *self.labels.shape)
            current = knots.current()
            rendered = raster.render(list(current.split(knots.counts)), elements, behind, self.tags[self.ids])
            picture, tags = rendered.split(3, 1)
            misfit = reconstruction_loss(picture, self.target) + _MASK_WEIGHT * 3 * F.mse_loss(tags, wanted_tags)
            prior = element_prior(changes.warp, elements.color) + prototype_prior(current, knots.owner, knots.users)
            return misfit + element_share * prior

        def hold_then_decay(step: int) -> float:
            return min(1, 1.6 * (1 - step / steps) + 0.05)

        self.elements = changes.descend(loss, optimizer, steps, hold_then_decay, knots.put_back_on_limits)
        self.prototypes = list(knots.current().detach().split(knots.counts))


class _LearnedKnots:
    """The K knots of all P prototypes, with one learnable change that a prototype's knots share, and one each."""

    def __init__(self, prototypes: list[Tensor], elements: Elements) -> None:
        self.counts = [len(knots) for knots in prototypes]
        self.owner = torch.repeat_interleave(torch.tensor(self.counts))  # (K,) each knot's prototype
        shown = torch.bincount(elements.prototype, minlength=len(prototypes))
        self.users = (shown / torch.tensor(self.counts))[self.owner]  # (K,) elements to a knot
        self._start = torch.cat(prototypes)  # (K, 4, S, S)
        self._allowed = torch.cat([support(knots) for knots in prototypes])
        self.shared = torch.zeros(len(prototypes), *self._start.shape[1:], requires_grad=True)
        self.own = torch.zeros_like(self._start, requires_grad=True)

    def current(self) -> Tensor:
        return self._start + self.shared[self.owner] + self.own

    def put_back_on_limits(self) -> None:
        allowed = self.current().clamp(0, 1) * self._allowed
        self.own.copy_(allowed - self._start - self.shared[self.owner])
