"""Rectangles, grids and rotations in a picture."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

Window = tuple[int, int, int, int]  # x0, y0, x1, y1 in pixels


def tiles(width: int, height: int, side: int, margin: int) -> Iterator[tuple[Window, Window]]:
    """Equal cores of at most `side` pixels that cover a rectangle, row by row, each with its window `margin` wider."""
    for top, bottom in _equal_parts(height, side):
        for left, right in _equal_parts(width, side):
            core = left, top, right, bottom
            wide = max(left - margin, 0), max(top - margin, 0), min(right + margin, width), min(bottom + margin, height)
            yield core, wide


def _equal_parts(length: int, longest: int) -> Iterator[tuple[int, int]]:
    edges = np.linspace(0, length, math.ceil(length / longest) + 1).astype(int)
    return itertools.pairwise(edges.tolist())


def square_grid(along: Tensor) -> Tensor:
    """(S * S, 2) x, y of the grid that has the (S,) coordinates `along` on both axes, row by row."""
    return torch.cartesian_prod(along, along).flip(1)


def rotation(radians: Tensor) -> Tensor:
    """(..., 2, 2) matrices that turn counter-clockwise on a picture."""
    cos, sin = radians.cos(), radians.sin()
    return torch.stack([cos, sin, -sin, cos], -1).unflatten(-1, (2, 2))
