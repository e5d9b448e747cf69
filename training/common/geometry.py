"""Rectangles and rotations in a picture."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

Window = tuple[int, int, int, int]  # x0, y0, x1, y1


def tiles(width: int, height: int, side: int, margin: int) -> Iterator[tuple[Window, Window]]:
    """Equal cores of at most `side` that cover a rectangle, each with its window `margin` wider."""
    spans = (
        itertools.pairwise(np.linspace(0, n, math.ceil(n / side) + 1).astype(int).tolist()) for n in (height, width)
    )
    for (top, bottom), (left, right) in itertools.product(*spans):
        wider = max(left - margin, 0), max(top - margin, 0), min(right + margin, width), min(bottom + margin, height)
        yield (left, top, right, bottom), wider


def rotation(radians: Tensor) -> Tensor:
    """(..., 2, 2) matrices that turn counter-clockwise on a picture."""
    cos, sin = radians.cos(), radians.sin()
    return torch.stack([cos, sin, -sin, cos], -1).unflatten(-1, (2, 2))
