"""Samples as torchvision's detectors take them. docs/load.md shows the calls."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import tv_tensors

from synthgen.common.errors import InputError, Keyword
from synthgen.common.label_maps import measure
from synthgen.shards.dataset import Dataset
from synthgen.shards.generator import Generator

Target = dict[str, Any]


class DetectionDataset(torch.utils.data.Dataset):
    """Item i is a (3, H, W) float32 image in 0-1, and its target.

    A target has `boxes` (N, 4) as x0, y0, x1, y1 in pixels, `labels` (N,) that index `classes`, uint8 `masks`
    (N, H, W), `area`, `iscrowd` and `image_id`. Items depend on their index alone, so any sampler will do.

    `source` is a dataset folder, or a `Generator` that renders `length` samples an epoch. `augment` is a pipeline
    of albumentations, and `transforms` one of torchvision's v2.
    """

    def __init__(
        self,
        source: str | Path | Dataset | Generator,
        split: str | None = None,
        *,
        length: int | None = None,
        masks: bool = True,
        min_visibility: float = 0.0,
        augment: Any = None,
        transforms: Callable[[Tensor, Target], tuple[Tensor, Target]] | None = None,
    ) -> None:
        if split and not isinstance(source, str | Path):
            raise InputError(Keyword("split"), ": is for a folder; a Dataset or Generator has its own")
        self.samples = Dataset(source, split) if isinstance(source, str | Path) else source
        if isinstance(self.samples, Generator):
            if length is None or length < 1:
                raise InputError(Keyword("length"), ": a Generator has no end, so say how many samples make an epoch")
            self._length, shapes = length, self.samples.shapes
        else:
            self._length, shapes = min(length or len(self.samples), len(self.samples)), self.samples.manifest.shapes
        self.classes = ["background", *shapes]
        self._label_of = {shape: label for label, shape in enumerate(shapes, 1)}
        self.masks, self.min_visibility, self.augment, self.transforms = masks, min_visibility, augment, transforms
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # so that persistent workers see it change

    def set_epoch(self, epoch: int) -> None:
        """A generator gives new samples in each epoch. A folder's stay the same."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> tuple[Tensor, Target]:
        index = range(self._length)[index]
        if isinstance(self.samples, Generator):
            index += int(self._epoch) * self._length
        sample = self.samples[index]
        pixels, label_map = sample.image, sample.labels
        if self.augment is not None:
            # Each worker holds a copy of the pipeline, and only torch's random numbers differ among them.
            self.augment.set_random_seed(int(torch.randint(2**31, ())))
            augmented = self.augment(image=pixels, mask=label_map)
            pixels, label_map = augmented["image"], np.ascontiguousarray(augmented["mask"], np.int32)
            if not isinstance(pixels, np.ndarray) or label_map.max() > len(sample):
                raise InputError(Keyword("augment"), ": must give arrays, and fill and resample the mask with its ids")
        # Boxes are measured last, so they are tight after any turn or crop.
        stats = measure(label_map, len(sample))[1:]
        kept = np.flatnonzero((stats[:, 4] > 0) & (np.array(sample.objects["visibility"]) >= self.min_visibility))
        boxes = torch.from_numpy(stats[kept, :4]).float()
        target: Target = {
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=label_map.shape),
            "labels": torch.tensor([self._label_of[sample.objects["shape"][at]] for at in kept], dtype=torch.int64),
            "area": torch.from_numpy(stats[kept, 4]).float(),
            "iscrowd": torch.zeros(len(kept), dtype=torch.int64),
            "image_id": index,
        }
        if self.masks:
            target["masks"] = tv_tensors.Mask((label_map == kept[:, None, None] + 1).view(np.uint8))
        image = torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1)))
        image = tv_tensors.Image(image / 255 if image.dtype == torch.uint8 else image)
        return self.transforms(image, target) if self.transforms else (image, target)


def collate(items: Sequence[tuple[Tensor, Target]]) -> tuple[list[Tensor], list[Target]]:
    """A `DataLoader`'s `collate_fn`: detectors take lists, since targets differ in length."""
    return [image for image, _ in items], [target for _, target in items]
