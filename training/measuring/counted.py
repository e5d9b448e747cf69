"""What measuring needs to know of a counter's result."""

from collections.abc import Iterator
from typing import Any, Protocol, Self

import numpy as np


class Counted(Protocol):
    """N objects in one picture. `training.Count` is one."""

    @property
    def names(self) -> list[str]:
        """Of the groups."""

    @property
    def groups(self) -> list[str]:
        """Each object's group."""

    @property
    def counts(self) -> dict[str, int]: ...

    @property
    def scores(self) -> np.ndarray:
        """(N,) from 0 to 1."""

    @property
    def by_user(self) -> np.ndarray:
        """(N,) bool."""

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) x0, y0, x1, y1: the tight boxes of `labels`, in pixels."""

    @property
    def labels(self) -> np.ndarray:
        """(H, W): 0 is background, and object i is i + 1 and has at least one pixel."""

    @property
    def doubt(self) -> str | None:
        """Why the count may be far off, if it may."""

    def summary(self) -> dict[str, Any]:
        """What a command prints of it."""

    def overlay(self) -> np.ndarray:
        """(H, W, 3) uint8."""

    def only(self, kept: np.ndarray) -> Self:
        """The objects where the (N,) bool `kept` is true, in the same order and with the same pixels."""


def object_masks(found: Counted) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each object its (h, w) bool mask inside its box, and the x, y of that box's top left corner."""
    labels = found.labels
    for label, (left, top, right, bottom) in enumerate(found.boxes.astype(int).tolist(), 1):
        yield labels[top:bottom, left:right] == label, np.array([left, top])
