"""The instances of a scene, as parallel tensors from back to front.

An element is one instance of a prototype. A prototype is a row of RGBA squares, its knots, between which an element's
appearance blends. An element's frame is the (2, 2) matrix from that square, -1 to 1, to an offset in pixels.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import torch
from torch import Tensor

SIDE = 64  # texels across a stored prototype


@dataclass(frozen=True)
class Elements:
    prototype: Tensor  # (N,) index into the list of prototypes
    center: Tensor  # (N, 2) x, y in pixels
    inverse: Tensor  # (N, 2, 2) of its frame
    color: Tensor  # (N, 3, 4) from the prototype's (r, g, b, 1) to the instance's r, g, b
    appearance: Tensor  # (N,) 0 to 1, along the prototype's knots
    presence: Tensor  # (N,) 0 to 1; multiplies opacity

    @classmethod
    def at(cls, center: Tensor, inverse: Tensor, prototype: int = 0) -> "Elements":
        """Elements that show the middle appearance of a prototype, in its own colours."""
        count = len(center)
        return cls(
            prototype=center.new_full((count,), prototype, dtype=torch.long),
            center=center,
            inverse=inverse,
            color=torch.eye(3, 4, device=center.device).repeat(count, 1, 1),
            appearance=center.new_full((count,), 0.5),
            presence=center.new_ones(count),
        )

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
        """(N, 2) half the width and height, in pixels, of the box around each element's frame."""
        return torch.linalg.inv(self.inverse.detach()).abs().sum(2)


def usual_frame(elements: Elements) -> Tensor:
    """The (2, 2) median shape and size of the elements' frames, without their rotation."""
    frames = torch.linalg.inv(elements.inverse)
    _, stretch, axes = torch.linalg.svd(frames)
    shapes = axes.mT * stretch[:, None] @ axes  # the symmetric part of the polar decomposition
    size = stretch.prod(1).sqrt()
    shape = (shapes / size[:, None, None]).mean(0)
    return shape / shape.det().sqrt() * size.median()
