"""An object's pixels and opacity, at a place in a picture."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from training.retouching.smoothing import as_bytes, extend
from training.retouching.windows import Window

_KERNEL_REACH = 2  # pixels that cubic interpolation reads on each side


@dataclass(frozen=True)
class Sprite:
    window: Window
    colors: np.ndarray  # (h, w, 3) float32, 0-255. They go on past the outline, so that resampling makes no fringe
    alpha: np.ndarray  # (h, w) float32, 0-1

    @classmethod
    def of_rgba(cls, rgba: np.ndarray) -> "Sprite":
        """From (h, w, 4) uint8, at the origin."""
        visible = rgba[..., 3] > 0
        colors = np.where(visible[..., None], rgba[..., :3], extend(rgba[..., :3], visible))
        return cls(Window.of(rgba), colors, rgba[..., 3] / np.float32(255))

    def rgba(self) -> np.ndarray:
        """(h, w, 4) uint8. Transparent pixels are black, so that a file holds nothing of the surroundings."""
        alpha = as_bytes(255 * self.alpha)[..., None]
        return np.dstack([as_bytes(self.colors) * (alpha > 0), alpha])

    @property
    def size(self) -> float:
        """Pixels across: the root of its area."""
        return math.sqrt(self.alpha.sum())

    def at(self, window: Window) -> "Sprite":
        """The same sprite, cut or padded to another window."""
        rows = np.arange(window.top, window.bottom) - self.window.top
        columns = np.arange(window.left, window.right) - self.window.left
        colors = self.colors.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")
        return Sprite(window, colors, window.cut(self.alpha, self.window))

    def warped(self, matrix: np.ndarray, window: Window) -> "Sprite":
        """What a (3, 3) affine map of the picture brings into `window`. A shift by whole pixels changes no value."""
        source = self.at(self.window.grown(_KERNEL_REACH))
        stack = np.dstack([source.colors, source.alpha])
        to_window = shift(-window.left, -window.top) @ matrix @ shift(source.window.left, source.window.top)
        zoom = math.sqrt(abs(np.linalg.det(matrix[:2, :2])))
        if zoom < 0.8:  # warping does not filter, so shrinking is done before it
            height, width = stack.shape[:2]
            small = max(round(width * zoom), 1), max(round(height * zoom), 1)
            stack = cv2.resize(stack, small, interpolation=cv2.INTER_AREA)
            to_window = to_window @ np.diag([width / small[0], height / small[1], 1])
        # OpenCV puts pixel centres at whole coordinates, where ours are at halves. Poses are only float32.
        affine = (shift(-0.5, -0.5) @ to_window @ shift(0.5, 0.5))[:2]
        affine = np.where(np.abs(affine - affine.round()) < [1e-6, 1e-6, 2e-3], affine.round(), affine)
        stack = cv2.warpAffine(
            stack, affine, window.shape[::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
        )
        return Sprite(window, stack[..., :3].clip(0, 255), stack[..., 3].clip(0, 1))

    def draw(self, picture: np.ndarray) -> None:
        """Over an (H, W, 3) uint8 picture, in place."""
        shared = self.window & Window.of(picture)
        if not shared.empty:
            inside, under = shared.within(self.window), picture[shared.slices]
            under[:] = as_bytes(under + self.alpha[inside][..., None] * (self.colors[inside] - under))

    def over(self, other: "Sprite") -> "Sprite":
        window = Window.holding([self.window, other.window])
        front, back = self.at(window), other.at(window)
        alpha = front.alpha + (1 - front.alpha) * back.alpha
        share = front.alpha / np.maximum(alpha, 1e-6)
        return Sprite(window, back.colors + share[..., None] * (front.colors - back.colors), alpha)


def shift(dx: float, dy: float) -> np.ndarray:
    """As a (3, 3) affine map."""
    return np.array([[1, 0, dx], [0, 1, dy], [0, 0, 1]], float)
