"""The default fit: the counter gives scale, groups and first positions, and gradient descent does the rest."""

import math
from dataclasses import replace

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from synthgen.common.drawing import resize
from training.counter.result import Count
from training.fitting.alignment import align
from training.fitting.ground import separate_ground
from training.fitting.layering import restack
from training.fitting.losses import reconstruction_loss
from training.fitting.search import better_poses, missed_elements
from training.fitting.selection import select
from training.networks.masks import Masks
from training.scene.elements import SIDE, Elements
from training.scene.renderer import Raster

_OBJECT_SIZE = 14, 40  # pixels across while fitting: at least, at most
_OBJECT_PIXELS = 60_000  # the budget that picks a size between those
_MOST_PIXELS = 3_000_000
_STEPS = 40, 40, 110
_MASK_WEIGHT = 0.012
_TEXELS = 1.25  # across a prototype, for each pixel across an object
_MIXING, _GRAIN, _RAGGED, _HAZE, _DRIFT = 1e-3, 0.02, 0.02, 0.025, 0.015  # weights of the priors
_REPLAN = 8  # steps between rasters


def fit_fast(image: np.ndarray, found: Count) -> tuple[list[Tensor], Elements]:
    """One prototype for each key of `found.counts` that has objects, and elements in the image's pixels."""
    problem = _Problem(image, found)
    problem.descend(_STEPS[0], 1.0)
    problem.rearrange()
    problem.descend(_STEPS[1], 0.8)
    problem.rearrange()
    problem.reselect()
    problem.descend(_STEPS[2], 0.8)
    prototypes = [F.interpolate(knots, (SIDE, SIDE), mode="bicubic").clamp(0, 1) for knots in problem.prototypes]
    return prototypes, problem.elements.resized((1 / problem.zoom[0], 1 / problem.zoom[1]))


class _Problem:
    """Everything at the working resolution. `ids` ties each element to its mask in `labels`; 0 is none."""

    def __init__(self, image: np.ndarray, found: Count) -> None:
        objects = found.detections
        size = float(np.median(objects.sizes))
        wanted = np.clip(size * math.sqrt(_OBJECT_PIXELS / (objects.sizes**2).sum()), *_OBJECT_SIZE)
        zoom = min(wanted / size, max(1, _OBJECT_SIZE[0] / size), math.sqrt(_MOST_PIXELS * 3 / image.size))
        height, width = (max(round(side * zoom), 16) for side in image.shape[:2])
        self.zoom, self.size = (width / image.shape[1], height / image.shape[0]), size * zoom
        pixels = resize(image, width, height)
        labels = objects.moved(np.array(self.zoom), np.zeros(2)).paint(height, width)
        # Against the true local background, an element gains nothing by painting it.
        backdrop, labels = separate_ground(pixels, labels, self.size)
        self.target, self.background = (
            torch.from_numpy(part).permute(2, 0, 1)[None] / 255 for part in (pixels, backdrop)
        )
        self.labels, self.scores = torch.from_numpy(labels), np.append(0, objects.scores)

        masks, side = Masks(labels, pixels, len(objects)), int(np.clip(_TEXELS * self.size, 20, SIDE))
        groups = [np.flatnonzero(objects.kinds == kind) for kind in np.unique(objects.kinds)]
        aligned = [align(self.target, self.labels, masks, members, side) for members in groups]
        self.prototypes = [knots for knots, _ in aligned]
        self.elements = Elements.join(
            [replace(part, prototype=part.prototype + index) for index, (_, part) in enumerate(aligned)]
        )
        self.ids = torch.from_numpy(np.concatenate(groups) + 1)
        self._take(np.argsort(self.scores[self.ids], kind="stable"))
        # Two numbers an object stand in for a mask each: a wrong owner shows as a wrong pair of numbers.
        angles = torch.arange(len(objects) + 1) * 2.39996
        self.tags = torch.stack([angles.cos(), angles.sin(), torch.ones_like(angles)], 1) * 0.7
        self.tags[0] = 0

    def _take(self, which: np.ndarray) -> None:
        self.elements, self.ids = self.elements[which], self.ids[which]

    def rearrange(self) -> None:
        self.elements = better_poses(self.prototypes, self.elements, self.target, self.labels, self.ids)
        self._take(restack(self.prototypes, self.elements, self.target, self.labels, self.ids))

    def reselect(self) -> None:
        """Drop the elements that do not pay for themselves, and add those that the residual asks for."""
        scene = self.prototypes, self.elements, self.target, self.background
        gain = select(*scene, -np.inf, 1).gain
        usual = max(float(np.median(gain)), 0.0)
        # What the counter is sure of may be as dark as its background, and so gain nothing.
        least = np.where(self.scores[self.ids] > 0.5, -np.inf, 0.02 * usual)
        kept = select(*scene, least, 0.9).kept
        self._take(np.flatnonzero(kept))
        added = missed_elements(self.prototypes, self.elements, self.target, self.background, 0.35 * usual)
        self.elements, self.ids = Elements.join([added, self.elements]), F.pad(self.ids, (len(added), 0))

    def descend(self, steps: int, pace: float) -> None:
        start, counts = self.elements, [len(knots) for knots in self.prototypes]
        if not len(start):
            return
        knots, owner = torch.cat(self.prototypes), torch.repeat_interleave(torch.tensor(counts))
        shift, warp, tint, slide = map(torch.zeros_like, (start.center, start.inverse, start.color, start.appearance))
        shared, own = torch.zeros(len(counts), *knots.shape[1:]), torch.zeros_like(knots)
        rates = [
            (shift, 0.008 * self.size),
            (warp, 0.012),
            (tint, 0.008),
            (slide, 0.012),
            (shared, 0.015),
            (own, 0.012),
        ]
        groups = [{"params": [tensor.requires_grad_()], "lr": rate * pace} for tensor, rate in rates]
        optimizer = torch.optim.Adam(groups, betas=(0.8, 0.95), eps=1e-10, fused=True)
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, 1.6 * (1 - step / steps) + 0.05))
        behind = F.pad(self.background, (0, 0, 0, 0, 0, 3))
        wanted_tags = self.tags[self.labels].permute(2, 0, 1)[None]
        share = self.size**2 / self.labels.numel()  # of the picture, for one element; it scales the priors
        users = (torch.bincount(start.prototype, minlength=len(counts)) / torch.tensor(counts))[owner]
        allowed = torch.cat([_support(part).expand_as(part) for part in self.prototypes])
        for step in range(steps + 1):
            current = knots + shared[owner] + own
            prototypes = list(current.split(counts))
            elements = replace(
                start,
                center=start.center + shift,
                inverse=start.inverse + warp @ start.inverse,
                color=start.color + tint,
                appearance=start.appearance + slide,
            )
            if step == steps:
                break
            if step % _REPLAN == 0:
                raster = Raster(elements, *self.labels.shape)
            picture, tags = raster.render(prototypes, elements, behind, self.tags[self.ids]).split(3, 1)
            loss = reconstruction_loss(picture, self.target) + _MASK_WEIGHT * 3 * F.mse_loss(tags, wanted_tags)
            strain = warp + warp.mT
            mixing = elements.color[..., :3] * (1 - torch.eye(3))
            prior = 5e-4 * strain.square().sum() + _MIXING * mixing.square().sum() + _untidiness(current, owner, users)
            optimizer.zero_grad()
            (loss + share * prior).backward()
            optimizer.step()
            schedule.step()
            with torch.no_grad():
                own.copy_((knots + shared[owner] + own).clamp(0, 1) * allowed - knots - shared[owner])
                slide.copy_((start.appearance + slide).clamp(0, 1) - start.appearance)
                warp.clamp_(-0.35, 0.35)
        self.prototypes, self.elements = [part.detach() for part in prototypes], elements.detached()


def _support(knots: Tensor) -> Tensor:
    """(4, S, S): 0 where opacity may not grow, which is away from the kind's outline and on the frame's edge."""
    alpha, reach = knots[:, 3].mean(0), max(round(0.08 * knots.shape[2]), 1)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    near = torch.from_numpy(cv2.dilate((alpha >= 0.3 * alpha.max()).byte().numpy(), disc))
    return F.pad(F.pad(near[None, 1:-1, 1:-1].float(), (1,) * 4), (0, 0, 0, 0, 3, 0), value=1)


def _untidiness(knots: Tensor, owner: Tensor, users: Tensor) -> Tensor:
    """Grain, a ragged or hazy outline, and change from knot to knot. `users` is each knot's number of elements."""
    bends = knots.diff(2, 2).square().mean((2, 3)) + knots.diff(2, 3).square().mean((2, 3))
    alpha = knots[:, 3]
    haze = (alpha * (1 - alpha)).mean((1, 2))
    drift = knots.diff(dim=0).square().mean((2, 3)) @ knots.new_tensor([0.05, 0.05, 0.05, 1]) * (owner.diff() == 0)
    each = bends @ knots.new_tensor([_GRAIN / 3] * 3 + [_RAGGED]) + _HAZE * haze + _DRIFT * F.pad(drift, (0, 1))
    return (each * users.sqrt()).sum()
