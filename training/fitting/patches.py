"""Pictures as tensors, and patches cut from them through affine frames.

A frame is a (2, 2) matrix from a patch's own coordinates, which span -1 to 1, to an offset in pixels.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from synthgen.common.drawing import resize
from training.common.geometry import square_grid

OFF_CANVAS = -1  # the owner of a place beyond the picture's edge; the background's is 0
_SHORTEST_SIDE = 16  # pixels; SSIM's windows need some room


def zoomed(image: np.ndarray, zoom: float) -> tuple[np.ndarray, tuple[float, float]]:
    """An (H, W, 3) image enlarged by about `zoom`, and the exact factors in x and y."""
    height, width = (max(round(side * zoom), _SHORTEST_SIDE) for side in image.shape[:2])
    return resize(image, width, height), (width / image.shape[1], height / image.shape[0])


def as_channels(image: np.ndarray, device: torch.device | None = None) -> Tensor:
    """(1, 3, H, W) in 0-1 from (H, W, 3) uint8."""
    return torch.as_tensor(image, device=device).permute(2, 0, 1)[None] / 255


def as_floats(values: np.ndarray) -> Tensor:
    """A float32 copy. No tensor of a fit is ever float64, which MPS lacks."""
    return torch.from_numpy(values.astype(np.float32))


def patch_coordinates(side: int) -> Tensor:
    """(side,) centres of a patch's pixels, between -1 and 1."""
    return (torch.arange(side) * 2 + 1) / side - 1


def cut_patches(picture: Tensor, center: Tensor, frame: Tensor, side: int, mode: str = "bilinear") -> Tensor:
    """(N, C, side, side) from a (1, C, H, W) picture, around (N, 2) centres in pixels, through (N, 2, 2) frames."""
    height, width = picture.shape[2:]
    points = square_grid(patch_coordinates(side)) @ frame.mT + center[:, None]
    grid = 2 * points / torch.tensor([width, height]) - 1
    samples = F.grid_sample(picture, grid[None], mode, align_corners=False)[0]  # (C, N, side * side)
    return samples.transpose(0, 1).unflatten(2, (side, side))


def cut_owners(labels: Tensor, center: Tensor, frame: Tensor, side: int) -> Tensor:
    """(N, 1, side, side) patches of an (H, W) label map, with `OFF_CANVAS` beyond its edge."""
    # Sampling gives 0 beyond the edge, so the labels are shifted to meet it and then shifted back.
    shifted = labels[None, None].float() - OFF_CANVAS
    return cut_patches(shifted, center, frame, side, "nearest") + OFF_CANVAS
