"""From positions in the stream of samples to a batch of the detector's inputs and targets."""

import zlib
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from synthgen.common import draws
from synthgen.common.draws import Rng
from synthgen.render.sample import Sample
from training.config import DetectorConfig
from training.learning.detector_crops import Crop, choose_group, make_crops
from training.learning.detector_targets import GEOMETRY, cell_targets, geometry
from training.learning.loop import Batch
from training.learning.stream import Stream
from training.networks.detector import UNIT
from training.networks.masks import Masks

_EXEMPLARS = 3
_EMBEDDED_PER_GROUP, _EMBEDDED_PER_CROP = 5, 14  # the number of triplets grows with the cube
_LENT_SHARE = 0.5  # of crops that take their exemplars from the sample's other crop, as in a large picture
_FOREIGN_SHARE = 0.03  # of crops that take them from another sample, so that nothing is to be found


@dataclass(frozen=True)
class _Item:
    sample: Sample
    crop: Crop
    group: int | None  # to prompt with
    embedded: np.ndarray  # indices of the objects that the similarity head learns on
    rng: Rng

    @property
    def members(self) -> np.ndarray:
        return np.array(self.sample.objects["group"]) == self.group


@dataclass
class DetectorBatches:
    """The default detector gets two crops of each sample, side by side in the batch. Mask R-CNN gets one."""

    stream: Stream
    config: DetectorConfig

    def __call__(self, positions: range) -> Batch:
        is_rcnn = self.config.architecture == "mask-rcnn"
        items = [item for position in positions for item in self._items(position, 1 if is_rcnn else 2)]
        images = np.stack([item.crop.image for item in items])
        batch = {"image": torch.from_numpy(images), **_identities(items)}
        return batch | (_rcnn_targets(items) if is_rcnn else _center_targets(items, images))

    def _items(self, position: int, crops: int) -> list[_Item]:
        rng, sample = draws.stream("detector", self.stream.seed, position), self.stream[position]
        group = choose_group(rng, sample)
        return [
            _Item(sample, crop, group, _to_embed(rng, sample, crop), rng)
            for crop in make_crops(rng, sample, group, self.config, crops)
        ]


def _to_embed(rng: Rng, sample: Sample, crop: Crop) -> np.ndarray:
    """A few clear objects of every group, the groups taking turns."""
    order = rng.permutation(np.flatnonzero(crop.counted & (crop.visibility > 0.35)))
    groups = np.array(sample.objects["group"], int)[order]
    turn = np.zeros(len(order), int)
    for group in np.unique(groups):
        turn[groups == group] = np.arange((groups == group).sum())
    by_turn = np.argsort(turn, kind="stable")
    by_turn = by_turn[turn[by_turn] < _EMBEDDED_PER_GROUP]
    return order[by_turn[:_EMBEDDED_PER_CROP]]


def _identities(items: list[_Item]) -> Batch:
    """For each embedded object: a number for its group in its crop, and one for its type in any image."""
    groups, types = [], []
    for number, item in enumerate(items):
        for index in item.embedded:
            groups.append(item.sample.objects["group"][index] * len(items) + number)
            types.append(zlib.crc32(item.sample.objects["type_id"][index].encode()))
    return {"groups": torch.tensor(groups, dtype=torch.int64), "types": torch.tensor(types, dtype=torch.int64)}


def _rcnn_targets(items: list[_Item]) -> Batch:
    embedded = [torch.tensor(item.crop.boxes[item.embedded], dtype=torch.float32) for item in items]
    return {"instances": [_instances(item.crop) for item in items], "embedded": embedded}


def _instances(crop: Crop) -> dict[str, Tensor]:
    """Targets as torchvision's detectors take them."""
    chosen = np.flatnonzero(crop.counted)
    return {
        "boxes": torch.tensor(crop.boxes[chosen], dtype=torch.float32),
        "labels": torch.ones(len(chosen), dtype=torch.int64),
        "masks": torch.from_numpy((crop.labels == chosen[:, None, None] + 1).view(np.uint8)),
    }


def _center_targets(items: list[_Item], images: np.ndarray) -> Batch:
    """Each map of `cell_targets` is (2 B, ...): first of every object of each crop, then of its prompted group.

    Crop i is prompted with the `exemplars` of crop `lender[i]`, and `owner` indexes `geometry`.
    """
    exemplars = [_exemplar_boxes(item) for item in items]
    lenders = [_lender(item.rng, number, exemplars) for number, item in enumerate(items)]
    unprompted, prompted, first_row = [], [], 0
    for number, (item, lender) in enumerate(zip(items, lenders, strict=True)):
        shown = lender // 2 == number // 2 and exemplars[lender] is not None
        everything = cell_targets(item.crop, np.ones(len(item.sample), bool))
        everything["owner"] += first_row
        wanted = item.members & shown
        group = everything if wanted.all() else cell_targets(item.crop, wanted)
        if group is not everything:
            group["owner"] += first_row
        unprompted.append(everything)
        prompted.append(group)
        first_row += len(item.sample)
    arrays = {name: np.stack([maps[name] for maps in unprompted + prompted]) for name in unprompted[0]}
    arrays["geometry"] = np.vstack([np.ones((1, GEOMETRY), np.float32), *(geometry(item.crop) for item in items)])
    nowhere = np.tile([-UNIT, -UNIT, 0.0, 0.0], (_EXEMPLARS, 1))
    arrays["exemplars"] = np.array([nowhere if boxes is None else boxes for boxes in exemplars], np.float32)
    arrays["lender"] = np.array(lenders)
    batch: Batch = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return batch | {"pooling": vars(_embedded_masks(items, images).pooling())}


def _exemplar_boxes(item: _Item) -> np.ndarray | None:
    """(_EXEMPLARS, 4) boxes of the prompted group, as loose as people draw them; None if no member is clear."""
    rng, crop = item.rng, item.crop
    clear = np.flatnonzero(item.members & crop.counted & (crop.visibility > draws.uniform(rng, (0.45, 0.85))))
    if not len(clear):
        return None
    picks = rng.permutation(clear)[: draws.pick(rng, {1: 1, 2: 0.4, 3: 3})]
    boxes = crop.boxes[picks]
    looseness = np.array([-1, -1, 1, 1]) * rng.normal(0.02, 0.05)
    slack = rng.normal(0, 0.05, boxes.shape).clip(-0.2, 0.2) + looseness
    boxes = boxes + np.tile(boxes[:, 2:] - boxes[:, :2], 2) * slack
    return np.resize(boxes, (_EXEMPLARS, 4))


def _lender(rng: Rng, number: int, exemplars: list[np.ndarray | None]) -> int:
    """Which crop's exemplars prompt crop `number`: its own, its partner's or, failing those, another sample's."""
    own, partner = number, number ^ 1
    choices = [partner, own] if rng.random() < _LENT_SHARE else [own, partner]
    strangers = [(number + step) % len(exemplars) for step in range(2, len(exemplars) - 1)]
    choices = strangers + choices if rng.random() < _FOREIGN_SHARE else choices + strangers
    return next((choice for choice in choices if exemplars[choice] is not None), own)


def _embedded_masks(items: list[_Item], images: np.ndarray) -> Masks:
    """The embedded objects of all the crops, stacked one below the other."""
    labels, count = [], 0
    for item in items:
        renumbered = np.zeros(len(item.sample) + 1, np.int32)
        renumbered[item.embedded + 1] = count + 1 + np.arange(len(item.embedded))
        labels.append(renumbered.take(item.crop.labels))
        count += len(item.embedded)
    return Masks(np.concatenate(labels), np.concatenate(images), count)
