"""Moving sprites between the picture and an element's frame, which spans -1 to 1. Maps are (3, 3) affine matrices."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.retouching.sprites import Sprite, shift
from training.retouching.windows import Window
from training.scene.elements import SIDE, Elements

_LARGEST_PICTURE = 2048  # pixels across a frame's picture, which bounds memory


def to_frame(elements: Elements, index: int) -> np.ndarray:
    """The map from pixels to one element's frame."""
    linear = np.eye(3)
    linear[:2, :2] = elements.inverse[index].numpy()
    return linear @ shift(*(-elements.center[index]).tolist())


def square_to_frame(side: int) -> np.ndarray:
    """The map from the pixels of a square picture to the frame that it spans."""
    return shift(-1, -1) @ np.diag([2 / side, 2 / side, 1])


def placed(square: Sprite, frame: np.ndarray, window: Window) -> Sprite:
    """A square picture where the map `frame` puts it, as far as that lies in `window`."""
    matrix = np.linalg.inv(frame) @ square_to_frame(square.window.right)
    return square.warped(matrix, window)


def framed(sprite: Sprite, frame: np.ndarray) -> np.ndarray:
    """The opposite of `placed`: (S, S, 4) uint8, with no less resolution than the sprite has."""
    side = int(np.clip(math.ceil(2 * np.linalg.norm(np.linalg.inv(frame[:2, :2]), 2)), SIDE, _LARGEST_PICTURE))
    return sprite.warped(np.linalg.inv(square_to_frame(side)) @ frame, Window(0, 0, side, side)).rgba()


def frame_window(frame: np.ndarray) -> Window:
    return Window(-1, -1, 1, 1).mapped(np.linalg.inv(frame))


def prototype_sprite(knots: Tensor, appearance: float, color: Tensor) -> Sprite:
    """A (knots, 4, S, S) prototype at one appearance and through a (3, 4) colour transform, as a square picture."""
    along = appearance * (len(knots) - 1)
    lower = min(max(int(along), 0), len(knots) - 2)
    texels = torch.lerp(knots[lower], knots[lower + 1], along - lower).permute(1, 2, 0)
    colors = 255 * (texels[..., :3] @ color[:, :3].T + color[:, 3])
    return Sprite(Window.of(texels.numpy()), colors.clamp(0, 255).numpy(), texels[..., 3].contiguous().numpy())


class Moments(NamedTuple):
    """Of a silhouette, in the units of its frame."""

    area: float
    center: np.ndarray  # (2,)
    covariance: np.ndarray  # (2, 2)


def moments(alpha: np.ndarray) -> Moments:
    """Of the (S, S) opacity of a square picture."""
    side = len(alpha)
    rows, columns = np.nonzero(alpha >= 0.5 * alpha.max())
    places = (np.stack([columns, rows]) + 0.5) * 2 / side - 1
    pixel = (2 / side) ** 2
    return Moments(len(rows) * pixel, places.mean(1), np.cov(places, bias=True) + np.eye(2) * pixel / 12)
