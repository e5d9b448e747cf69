"""Reading objects off the default detector's maps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.config import Descriptor
from training.detecting.detections import PATCH, SAME_BOX, Detections, box_overlaps, mask_points
from training.detecting.suppression import survivors
from training.detecting.view import View
from training.networks.detector import (
    BOX_SHIFT,
    CELL,
    COVER,
    DENSITY,
    HEAT,
    LOG_SIZE,
    OFFSET,
    UNIT,
    Detector,
    Features,
)
from training.networks.device import autocast, device
from training.networks.masks import Masks
from training.networks.matcher import Template
from training.networks.tuned import TunedTemplate

_SAME_OBJECT = 0.7  # two peaks that share more of a mask are one object. Less would lose objects that overlap
_KEPT_OUTPUTS = 8  # of the head. So many take about as much memory as the features do


class LooseTemplate(NamedTuple):
    """Met halfway by the unprompted head: for exemplars that are too alike to show their kind's range."""

    template: Template


AnyTemplate = Template | LooseTemplate | TunedTemplate


class CenterView(View):
    model: Detector
    _prompted: Sequence[tuple[Template, Tensor]] = ()

    @cached_property
    @torch.inference_mode()
    def features(self) -> Features:
        with autocast():
            return self.model.features(torch.from_numpy(self.pixels).to(device())[None])

    @torch.inference_mode()
    def template(self, boxes: np.ndarray) -> Template:
        local = torch.tensor(self.local(boxes)[None], dtype=torch.float32, device=device())
        with autocast():
            return self.model.template(self.features, local)

    def prompt(self, boxes: np.ndarray) -> tuple[Template, Detections]:
        """`template` and `inside` at once. The head's output is kept for the search that follows."""
        template = self.template(boxes)
        self._prompted = [*self._prompted, (template, self._head(template))][-_KEPT_OUTPUTS:]
        return template, self._inside(boxes, self.maps(template))

    @torch.inference_mode()
    def maps(self, template: AnyTemplate | None = None) -> Tensor:
        """The head's (channels, h, w) output, with centres as probabilities."""
        if isinstance(template, LooseTemplate):
            prompted, unprompted = self._head(template.template), self._unprompted
            maps = (prompted + unprompted) / 2
            # An object that is only half like the exemplars still needs its whole mask.
            maps[COVER] = torch.maximum(prompted[COVER], unprompted[COVER] - 1)
        else:
            maps = (self._unprompted if template is None else self._head(template)).clone()
        maps[HEAT].sigmoid_()
        return maps

    @cached_property
    def _unprompted(self) -> Tensor:
        return self._head(None)

    @torch.inference_mode()
    def _head(self, template: Template | TunedTemplate | None) -> Tensor:
        for known, output in self._prompted:
            if known is template:
                return output
        with autocast():
            if isinstance(template, TunedTemplate):
                return template.maps(self.features)[0].cpu()
            return self.model.head(self.features, template)[0].cpu()

    def proposals(self, least_score: float, template: AnyTemplate | None = None) -> Detections:
        """With a `template`, only of objects like it."""
        return self.peaks(self.maps(template), least_score)

    def peaks(self, maps: Tensor, least_score: float) -> Detections:
        """The objects that `maps` show, the surest first."""
        heat = maps[HEAT].contiguous().numpy()
        rows, columns = np.nonzero((heat >= least_score) & (heat == cv2.dilate(heat, np.ones((3, 3), np.uint8))))
        order = np.argsort(-heat[rows, columns], kind="stable")
        found = self._read(maps, rows[order], columns[order])
        found = found[survivors(found, _SAME_OBJECT, nests=np.arange(len(found)))]
        owners = found.moved(np.full(2, 1 / CELL), np.zeros(2)).paint(*heat.shape)
        masses = np.bincount(owners.ravel(), maps[DENSITY].exp().ravel(), len(found) + 1)[1:]
        return replace(found, masses=masses).moved(1 / self.scale, self.origin)

    def inside(self, boxes: np.ndarray) -> Detections:
        return self._inside(boxes, self.maps(self.template(boxes)))

    def _inside(self, boxes: np.ndarray, maps: Tensor) -> Detections:
        local = self.local(boxes) / CELL
        middles, reach = (local[:, :2] + local[:, 2:]) / 2, (local[:, 2:] - local[:, :2]) / 4
        last = np.array([maps.shape[2], maps.shape[1]]) - 1
        lows, highs = ((middles + sign * reach).astype(int).clip(0, last) for sign in (-1, 1))
        cells = []
        for (left, top), (right, bottom) in zip(lows, highs, strict=True):
            row, column = divmod(int(maps[HEAT, top : bottom + 1, left : right + 1].argmax()), right + 1 - left)
            cells.append((top + row, left + column))
        rows, columns = np.array(cells).T
        seen = self._read(maps, rows, columns).moved(1 / self.scale, self.origin)
        agrees = box_overlaps(seen.boxes, boxes) > SAME_BOX
        drawn = replace(Detections.ellipses(boxes), scores=seen.scores)
        return Detections.join([seen, drawn])[np.arange(len(boxes)) + len(boxes) * ~agrees]

    def _read(self, maps: Tensor, rows: np.ndarray, columns: np.ndarray) -> Detections:
        """The objects that these cells describe, in the view's pixels."""
        if not len(rows):
            return Detections.empty()
        peaks = maps.numpy()[:, rows, columns].T
        centers = (np.column_stack([columns, rows]).astype(np.float32) + 0.5) * CELL + peaks[:, OFFSET] * UNIT
        sides = np.exp(peaks[:, LOG_SIZE].clip(-3, 3)) * UNIT
        middles = centers + peaks[:, BOX_SHIFT] * UNIT
        boxes = np.hstack([middles - sides / 2, middles + sides / 2])

        points = torch.from_numpy(mask_points(boxes))
        grid = (points * (2 / torch.tensor(self.pixels.shape[1::-1])) - 1).flatten(1, 2)[None]
        cover, offsets = (
            F.grid_sample(field, grid, padding_mode="border", align_corners=False)[0].unflatten(2, (PATCH, PATCH))
            for field in (F.pixel_shuffle(maps[None, COVER], CELL), maps[None, OFFSET].contiguous())
        )
        # A pixel belongs to the object whose centre it points at.
        votes = points.permute(3, 0, 1, 2) + offsets * UNIT
        targets, tolerances = (torch.from_numpy(array.T)[..., None, None] for array in (centers, sides + 2 * CELL))
        misses = torch.hypot(*((votes - targets) / tolerances))
        masks = torch.minimum(cover[0], 8 * (0.5 - misses)).numpy()
        return Detections.of(centers, boxes, peaks[:, HEAT], masks)

    @torch.inference_mode()
    def describe(self, found: Detections, descriptor: Descriptor) -> Detections:
        if not len(found):
            return found
        labels = found.moved(self.scale, -self.origin * self.scale).paint(*self.pixels.shape[:2])
        pooling = Masks(labels, self.pixels, len(found)).pooling().to(device())
        with autocast():
            looks = self.model.looks(self.features, pooling)
            if descriptor == "similarity":
                embeddings = self.model.embed(self.features, pooling, looks)
            else:
                embeddings = F.normalize(pooling.mean(self.features.mid), dim=1)
        return replace(found, embeddings=embeddings.cpu().numpy(), looks=torch.cat(looks, 1).cpu().numpy())
