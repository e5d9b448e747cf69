"""What a fitted picture is made of, and how it is drawn. `Scene` adds the edits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from training.common.geometry import tiles
from training.retouching.parts import Parts
from training.retouching.sprites import Sprite
from training.scene.elements import Elements
from training.scene.looks import Look
from training.scene.originals import Originals
from training.scene.renderer import Raster

_BLOCK = 768  # pixels rendered at once, which bounds memory


@dataclass(frozen=True, eq=False)
class Composition:
    """Instances are stored from back to front, and keep their `ids` through edits."""

    photo: np.ndarray  # (H, W, 3) uint8; only edits and `photo_masks` depend on it, never `render`
    photo_masks: np.ndarray  # (H, W): 1 + the id of the instance that the photo shows at each pixel, or 0
    background: tuple[int, int, int]
    names: list[str]
    prototypes: list[Tensor]  # (knots, 4, 64, 64) RGBA in 0-1, one for each name
    elements: Elements
    ids: np.ndarray
    fitted: Elements  # those that the photo shows, as they were before any edit
    fitted_ids: np.ndarray
    looks: Mapping[int, Look] = field(default_factory=dict)  # by id, for instances that show more than their own pixels
    pictures: tuple[Sprite, ...] = ()  # the paint and cut-outs that `looks` refer to
    exact_masks: bool = False  # whether `photo_masks` are a user's, and are not to be improved on
    edited: frozenset[int] = frozenset()  # ids that no longer are as the photo shows them
    profile: bytes | None = None  # ICC: the colour space of the photo and of all that is drawn; None for sRGB

    def __len__(self) -> int:
        return len(self.elements)

    @property
    def centers(self) -> np.ndarray:
        return self.elements.center.numpy().copy()

    @property
    def groups(self) -> list[str]:
        return [self.names[index] for index in self.elements.prototype.tolist()]

    @property
    def counts(self) -> dict[str, int]:
        return dict(
            zip(self.names, np.bincount(self.elements.prototype, minlength=len(self.names)).tolist(), strict=True)
        )

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W): i + 1 where instance i is the topmost whose opacity passes a half, else 0."""
        labels = np.zeros(self.photo.shape[:2], np.int32)
        for window, raster, elements, members in self._blocks():
            labels[window] = np.append(0, members + 1)[raster.labels(self.prototypes, elements)[0].numpy()]
        return labels

    def render(self) -> np.ndarray:
        """All instances over one uniform colour, from the fitted parameters alone."""
        picture = np.full(self.photo.shape, self.background, np.uint8)
        color = torch.tensor(self.background)[:, None, None] / 255
        for window, raster, elements, _ in self._blocks():
            block = raster.render(self.prototypes, elements, color.expand(1, 3, *raster.shape[1:]))[0]
            picture[window] = (255 * block).round().clamp(0, 255).permute(1, 2, 0).numpy()
        return picture

    @cached_property
    def originals(self) -> Originals:
        parts = Parts(self.photo, self.photo_masks, self.exact_masks)
        return Originals(parts, self.prototypes, self.fitted, self.fitted_ids)

    def look(self, index: int) -> Look:
        id = int(self.ids[index])
        return self.looks.get(id, Look(source=id))

    def _blocks(self) -> Iterator[tuple[tuple[slice, slice], Raster, Elements, np.ndarray]]:
        center, reach = self.centers, self.elements.reach.numpy()
        for (left, top, right, bottom), _ in tiles(self.photo.shape[1], self.photo.shape[0], _BLOCK, 0):
            members = np.flatnonzero(((center + reach > (left, top)) & (center - reach < (right, bottom))).all(1))
            if len(members):
                elements = self.elements[members].resized((1, 1), (-left, -top))
                yield np.s_[top:bottom, left:right], Raster(elements, bottom - top, right - left), elements, members
