"""Reading objects off the default detector's maps."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.common.geometry import tiles
from training.config import Descriptor
from training.counter.crowding import split_crowded
from training.counter.detections import PATCH, Detections, windows
from training.counter.view import View
from training.networks.backbones import TOKEN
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
    Template,
)
from training.networks.device import autocast, device
from training.networks.masks import Masks

_PROMPTED_THRESHOLD = 0.35
_ONE_PASS = 1250 * TOKEN**2  # pixels; attention is quadratic, so a larger view is put together from tiles
_TILE, _TILE_MARGIN = 30, 2  # in tokens


class CenterView(View):
    model: Detector
    threshold = 0.4

    @cached_property
    @torch.inference_mode()
    def features(self) -> Features:
        pixels = torch.from_numpy(self.pixels).to(device())[None]
        rows, columns = (side // TOKEN for side in self.pixels.shape[:2])
        with autocast():
            if rows * columns * TOKEN**2 <= _ONE_PASS:
                return self.model.features(pixels)
            whole: list[Tensor] = []
            for (left, top, right, bottom), (x0, y0, x1, y1) in tiles(columns, rows, _TILE, _TILE_MARGIN):
                parts = self.model.features(pixels[:, y0 * TOKEN : y1 * TOKEN, x0 * TOKEN : x1 * TOKEN])
                for index, part in enumerate(parts):
                    n = part.shape[2] // (y1 - y0)
                    if index == len(whole):
                        whole.append(part.new_empty(1, rows * n, columns * n, part.shape[1]).permute(0, 3, 1, 2))
                    core = part[..., (top - y0) * n : (bottom - y0) * n, (left - x0) * n : (right - x0) * n]
                    whole[index][..., top * n : bottom * n, left * n : right * n] = core
        return Features(*whole)

    @torch.inference_mode()
    def template(self, boxes: np.ndarray) -> Template:
        local = self.local(boxes)
        return self.model.template(self.features, torch.tensor(local[None], dtype=torch.float32, device=device()))

    @torch.inference_mode()
    def maps(self, template: Template | None = None) -> Tensor:
        """The head's (channels, h, w) output, with centres as probabilities."""
        with autocast():
            maps = self.model.head(self.features, template)[0].cpu()
        maps[HEAT].sigmoid_()
        return maps

    @cached_property
    def unprompted(self) -> Tensor:
        return self.maps()

    def glance(self, threshold: float) -> Detections:
        return self._detect(self.unprompted, threshold, split=False)

    def everything(self) -> Detections:
        return self._detect(self.unprompted, self.threshold)

    def like(self, template: Template, kind: int) -> Detections:
        return self._detect(self.maps(template), _PROMPTED_THRESHOLD, kind)

    def _detect(self, maps: Tensor, threshold: float, kind: int = 0, split: bool = True) -> Detections:
        heat = maps[HEAT]
        rows, columns = ((heat >= threshold) & (heat == F.max_pool2d(heat[None], 3, 1, 1)[0])).nonzero().T
        if not len(rows):
            return Detections.empty()
        found = self._read(maps, rows, columns, kind).distinct()
        if split:
            owners = found.moved(np.full(2, 1 / CELL), np.zeros(2)).paint(*heat.shape)
            found = split_crowded(found, np.bincount(owners.ravel(), maps[DENSITY].exp().ravel(), len(found) + 1)[1:])
        return found.moved(1 / self.scale, self.origin)

    def inside(self, boxes: np.ndarray) -> Detections:
        maps = self.maps(self.template(boxes))
        middles, reach = (boxes[:, :2] + boxes[:, 2:]) / 2 - self.origin, (boxes[:, 2:] - boxes[:, :2]) / 4
        last = np.array(maps.shape[:0:-1]) - 1
        lows, highs = (((middles + sign * reach) * self.scale / CELL).astype(int).clip(0, last) for sign in (-1, 1))
        cells = []
        for (left, top), (right, bottom) in zip(lows, highs, strict=True):
            row, column = divmod(int(maps[HEAT, top : bottom + 1, left : right + 1].argmax()), right + 1 - left)
            cells.append((top + row, left + column))
        rows, columns = torch.tensor(cells).T
        return self._read(maps, rows, columns, 0).moved(1 / self.scale, self.origin)

    def _read(self, maps: Tensor, rows: Tensor, columns: Tensor, kind: int) -> Detections:
        """The objects that these cells describe, in the view's pixels."""
        peaks = maps[:, rows, columns].T
        centers = (torch.stack([columns, rows], 1) + 0.5) * CELL + peaks[:, OFFSET] * UNIT
        sides = peaks[:, LOG_SIZE].clamp(-3, 3).exp() * UNIT
        middles = centers + peaks[:, BOX_SHIFT] * UNIT
        boxes = torch.cat([middles - sides / 2, middles + sides / 2], 1).numpy()

        corners = torch.from_numpy(windows(boxes))[:, None, None]
        along = (torch.arange(PATCH) + 0.5) / PATCH
        points = torch.lerp(
            corners[..., :2], corners[..., 2:], torch.stack(torch.meshgrid(along, along, indexing="xy"), 2)
        )
        grid = (2 * points / torch.tensor(self.pixels.shape[1::-1]) - 1).flatten(1, 2)[None]
        cover, offsets = (
            F.grid_sample(field, grid, padding_mode="border", align_corners=False)[0].unflatten(2, (PATCH, PATCH))
            for field in (F.pixel_shuffle(maps[None, COVER], CELL), maps[None, OFFSET])
        )
        # A pixel belongs to the object whose centre it points at.
        votes = points + offsets.permute(1, 2, 3, 0) * UNIT
        miss = ((votes - centers[:, None, None]) / (sides[:, None, None] + 2 * CELL)).norm(dim=3)
        masks = torch.minimum(cover[0], 8 * (0.5 - miss)).numpy()
        kinds, unset = np.full(len(rows), kind), np.zeros((len(rows), 0))
        return Detections(centers.numpy(), boxes, peaks[:, HEAT].numpy(), kinds, kinds, masks, unset)

    @torch.inference_mode()
    def embed(self, found: Detections, descriptor: Descriptor) -> Detections:
        if not len(found):
            return found
        labels = found.moved(self.scale, -self.origin * self.scale).paint(*self.pixels.shape[:2])
        masks = Masks(labels, self.pixels, len(found))
        with autocast():
            if descriptor == "similarity":
                embeddings = self.model.embed(self.features, masks)
            else:
                embeddings = F.normalize(masks.pool(self.features.mid), dim=1)
        return replace(found, embeddings=embeddings.cpu().numpy())
