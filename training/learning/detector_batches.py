"""From samples to the detector's inputs and targets."""

import math
import zlib
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from synthgen.common import draws
from synthgen.common.compiling import compiled
from synthgen.common.draws import Rng
from synthgen.common.label_maps import measure
from synthgen.render.sample import Sample
from training.config import DetectorConfig
from training.learning import augment
from training.learning.loop import Batch
from training.learning.stream import Stream
from training.networks.detector import CELL, UNIT
from training.networks.masks import Masks

_LEAST_VISIBLE = 0.2  # an object that shows less is neither asked for nor punished
_EXEMPLARS = 3
_EMBEDDED_PER_GROUP, _EMBEDDED_PER_IMAGE = 5, 14


@dataclass
class DetectorBatches:
    stream: Stream
    config: DetectorConfig

    def __call__(self, positions: range) -> Batch:
        rngs = [draws.stream("detector", self.stream.seed, position) for position in positions]
        crops = [_Crop(rng, self.stream[position], self.config) for rng, position in zip(rngs, positions, strict=True)]
        embedded = [(crop, crop.to_embed()) for crop in crops]
        groups = [crop.groups[chosen] * len(crops) + number for number, (crop, chosen) in enumerate(embedded)]
        types = [zlib.crc32(crop.type_ids[index].encode()) for crop, chosen in embedded for index in chosen]
        batch: Batch = {"groups": torch.from_numpy(np.concatenate(groups)), "types": torch.tensor(types)}
        batch["image"] = torch.from_numpy(np.stack([crop.image for crop in crops]))
        if self.config.architecture == "mask-rcnn":
            boxes = [torch.tensor(crop.boxes[chosen], dtype=torch.float32) for crop, chosen in embedded]
            return batch | {"instances": [crop.instances() for crop in crops], "embedded": boxes}
        items, labels, first = [crop.item() for crop in crops], [], 1
        for crop, chosen in embedded:
            renumbered = np.zeros(len(crop.groups) + 1, np.int32)
            renumbered[chosen + 1] = first + np.arange(len(chosen))
            labels.append(renumbered.take(crop.labels))
            first += len(chosen)
        batch["masks"] = Masks(np.concatenate(labels), batch["image"].flatten(0, 1).numpy(), len(types))
        return batch | {key: torch.from_numpy(np.stack([item[key] for item in items])) for key in items[0]}


class _Crop:
    def __init__(self, rng: Rng, sample: Sample, config: DetectorConfig) -> None:
        self.rng, count, side = rng, len(sample), config.crop
        self.groups, self.type_ids = np.array(sample.objects["group"], int), sample.objects["type_id"]
        sizes = np.sqrt(np.reshape(sample.objects["amodal_bbox"], (-1, 4))[:, 2:].prod(1))
        size = float(np.median(sizes)) if count else draws.log_uniform(rng, (12, 48))
        zoom = min(UNIT * math.exp(rng.normal(0, 0.45)) / size, 3.0)
        span = len(sample.labels) if config.whole_images else min(round(side / zoom), len(sample.labels))
        image, self.labels = augment.crop(rng, sample.image, sample.labels, span, side)
        self.image = augment.degrade(rng, image, size * side / span)
        self.regions = Masks(self.labels, self.image, count)
        self.boxes = measure(self.labels, count)[1:, :4].astype(float)
        uncropped = measure(sample.labels, count)[1:, 4] * (side / span) ** 2
        self.visibility = self.regions.area / uncropped.clip(1) * sample.objects["visibility"]
        self.counted = (self.visibility >= _LEAST_VISIBLE) & (self.regions.area >= 8)

    def instances(self) -> dict[str, Tensor]:
        """Targets as torchvision's detectors take them."""
        chosen = np.flatnonzero(self.counted)
        return {
            "boxes": torch.tensor(self.boxes[chosen], dtype=torch.float32),
            "labels": torch.ones(len(chosen), dtype=torch.int64),
            "masks": torch.from_numpy((self.labels == chosen[:, None, None] + 1).view(np.uint8)),
        }

    def item(self) -> dict[str, np.ndarray]:
        """Exemplars of one group, and two sets of targets: of every object, and of that group."""
        rng = self.rng
        clear = np.flatnonzero(self.counted & (self.visibility > draws.uniform(rng, (0.45, 0.85))))
        # Sometimes the exemplars come from another image, and nothing here is to be found.
        foreign = not len(clear) or rng.random() < 0.03
        boxes, alike = np.tile([0.0, 0.0, UNIT, UNIT], (_EXEMPLARS, 1)), np.zeros(len(self.groups), bool)
        if len(clear):
            odds = np.bincount(self.groups[clear])[self.groups[clear]] ** -0.1
            group = self.groups[rng.choice(clear, p=odds / odds.sum())]
            picks = rng.choice(clear[self.groups[clear] == group], draws.pick(rng, {1: 1, 2: 0.5, 3: 2}))
            boxes = self.boxes[np.resize(picks, _EXEMPLARS)]
            slack = rng.normal(0, 0.05, boxes.shape).clip(-0.2, 0.2) + np.array([-1, -1, 1, 1]) * rng.normal(0.02, 0.04)
            boxes = boxes + np.tile(boxes[:, 2:] - boxes[:, :2], 2) * slack
            alike = (self.groups == group) & (not foreign)
        views = self._targets(np.ones_like(alike)), self._targets(alike)
        inputs = {"exemplars": boxes.astype(np.float32), "foreign": np.array(foreign)}
        return inputs | {key: np.stack([view[key] for view in views]) for key in views[0]}

    def _targets(self, wanted: np.ndarray) -> dict[str, np.ndarray]:
        regions, cells = self.regions, len(self.labels) // CELL
        counted = wanted & self.counted
        # The bump follows the mask's shape; the second term keeps a long thin one from becoming a ridge.
        precision = np.linalg.inv(0.4 * regions.covariance + 3 * np.eye(2))
        precision += np.eye(2) / (0.25 * regions.area + 16)[:, None, None]
        heat, nearest, density = bumps(regions.center, precision, counted, cells)
        labels = np.where(np.append(False, counted).take(self.labels), self.labels, 0)
        middle = np.s_[CELL // 2 :: CELL, CELL // 2 :: CELL]
        beside = cv2.dilate(labels.astype(np.float32), np.ones((7, 7), np.uint8))[middle].astype(int)
        owner = np.where(heat > 0.5, nearest, np.where(labels[middle] > 0, labels[middle], beside))

        sides = (self.boxes[:, 2:] - self.boxes[:, :2]).clip(1)
        shift = (self.boxes[:, :2] + sides / 2 - regions.center) / UNIT
        table = np.column_stack([regions.center / UNIT, np.log(sides / UNIT), shift, np.sqrt(sides.prod(1)) / UNIT])
        geometry = np.vstack([np.ones(7), table]).astype(np.float32)[owner]
        geometry[..., :2] -= (np.indices((cells, cells))[::-1].transpose(1, 2, 0) + 0.5) * (CELL / UNIT)
        weight = (0.15 + heat) * (owner > 0)
        weight /= np.bincount(owner.ravel(), weight.ravel()).clip(1e-6)[owner] * math.sqrt(30 * (counted.sum() + 3))
        return {
            "heat": heat,
            "density": density,
            "doubtful": np.append(False, wanted & ~counted).take(self.labels[middle]) & (heat < 0.2),
            "geometry": geometry,
            "weight": weight.astype(np.float32),
            "cover": np.append(False, wanted).take(self.labels),
        }

    def to_embed(self) -> np.ndarray:
        """A few objects of every group, since the number of triplets grows with the cube."""
        order = self.rng.permutation(np.flatnonzero(self.counted & (self.visibility > 0.35)))
        turn = np.zeros(len(order), int)
        for group in np.unique(self.groups[order]):
            members = self.groups[order] == group
            turn[members] = np.arange(members.sum())
        by_turn = np.argsort(turn, kind="stable")
        return order[by_turn[turn[by_turn] < _EMBEDDED_PER_GROUP][:_EMBEDDED_PER_IMAGE]]


@compiled
def bumps(centers: np.ndarray, precision: np.ndarray, wanted: np.ndarray, cells: int) -> tuple[np.ndarray, ...]:
    """At each cell: the highest of the wanted objects' Gaussians, that object's label, and their sum at unit mass."""
    heat, nearest = np.zeros((cells, cells), np.float32), np.zeros((cells, cells), np.int64)
    density = np.zeros((cells, cells), np.float32)
    for index in np.flatnonzero(wanted):
        xx, xy, yy = precision[index, 0, 0], precision[index, 0, 1], precision[index, 1, 1]
        x, y = centers[index, 0] / CELL, centers[index, 1] / CELL
        reach = 3.5 * math.sqrt(max(xx, yy) / (xx * yy - xy * xy)) / CELL + 1
        peak = math.sqrt(xx * yy - xy * xy) * CELL**2 / (2 * math.pi)
        for row in range(max(int(y - reach), 0), min(int(y + reach) + 1, cells)):
            for column in range(max(int(x - reach), 0), min(int(x + reach) + 1, cells)):
                dx, dy = (column + 0.5 - x) * CELL, (row + 0.5 - y) * CELL
                value = math.exp(-0.5 * (xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy))
                density[row, column] += peak * value
                if value > heat[row, column]:
                    heat[row, column], nearest[row, column] = value, index + 1
    return heat, nearest, density
