"""The instances of a scene, as parallel tensors from back to front."""

from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

SIDE = 64  # of a stored prototype


@dataclass(frozen=True)
class Elements:
    prototype: Tensor  # (N,) index into the list of prototypes
    center: Tensor  # (N, 2) x, y in pixels
    inverse: Tensor  # (N, 2, 2) from an offset in pixels to the prototype's frame, which spans -1 to 1
    color: Tensor  # (N, 3, 4) from the prototype's (r, g, b, 1) to the instance's r, g, b
    appearance: Tensor  # (N,) 0 to 1, along the prototype's knots
    presence: Tensor  # (N,) multiplies opacity

    @classmethod
    def at(cls, center: Tensor, inverse: Tensor, prototype: int = 0) -> "Elements":
        """Elements that show the middle of a prototype as it is."""
        count, ones = len(center), center.new_ones(len(center))
        color = torch.eye(3, 4, device=center.device).repeat(count, 1, 1)
        return cls(ones.long() * prototype, center, inverse, color, ones / 2, ones)

    @classmethod
    def join(cls, parts: list["Elements"]) -> "Elements":
        return cls(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.center)

    def __getitem__(self, which: Any) -> "Elements":
        return Elements(*(getattr(self, field.name)[which] for field in fields(self)))

    def detached(self) -> "Elements":
        """A copy on the CPU, outside any graph."""
        return Elements(*(getattr(self, field.name).detach().cpu().clone() for field in fields(self)))

    def resized(self, zoom: tuple[float, float], shift: tuple[float, float] = (0, 0)) -> "Elements":
        """The same elements in a picture that is enlarged by `zoom` (x, y) and then shifted."""
        factor = self.center.new_tensor(zoom)
        return replace(self, center=self.center * factor + self.center.new_tensor(shift), inverse=self.inverse / factor)

    @property
    def reach(self) -> Tensor:
        """(N, 2) half the width and height of the box around each element's frame."""
        return torch.linalg.inv(self.inverse.detach()).abs().sum(2)


def usual_frame(elements: Elements) -> Tensor:
    """The (2, 2) median shape and size of the elements' frames, without their rotation."""
    frames = torch.linalg.inv(elements.inverse)
    _, stretch, right = torch.linalg.svd(frames)
    shapes = right.mT * stretch[:, None] @ right
    size = stretch.prod(1).sqrt()
    shape = (shapes / size[:, None, None]).mean(0)
    return shape / shape.det().sqrt() * size.median()
