"""Changing a sprite's colours while its light and shade stay."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from training.retouching.sprites import Sprite

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BLACK_LEVEL = 16  # added before brightnesses are divided; less turns a dark object's noise into a pattern
_MATT_PERCENTILE = 70  # of an object's whiteness; what is whiter than this begins to be a highlight
_LEAST_HEADROOM = 80  # levels from there to a full highlight, so that a white object is not all highlight
_GAINS = 0.3, 1.8  # the least and most by which light may change a colour

Lighting = tuple[float, float, float]  # log brightness in the middle of a frame, and its slopes along x and y


def recolor(sprite: Sprite, color: Sequence[float]) -> Sprite:
    """With this RGB (0-255) as its usual colour. Shading scales that colour, and highlights stay white."""
    solid = sprite.alpha >= 0.5 * sprite.alpha.max()
    # A highlight adds white, and so shows in the weakest channel.
    whiteness = sprite.colors.min(2)
    matt = np.percentile(whiteness[solid], _MATT_PERCENTILE)
    highlight = ((whiteness - matt) / max(255 - matt, _LEAST_HEADROOM)).clip(0, 0.99)[..., None]
    body = ((sprite.colors - 255 * highlight) / (1 - highlight)).clip(0, 255)
    brightness = body @ LUMA + _BLACK_LEVEL
    shading = (brightness / np.median(brightness[solid]))[..., None]
    painted = ((np.array(color, np.float32) + _BLACK_LEVEL / 2) * shading - _BLACK_LEVEL / 2).clip(0)
    # What passes white spills into the other channels, as in a camera, so that the brightest parts keep their relief.
    spill = (painted.max(2, keepdims=True) - 255).clip(0) / 2
    painted = (painted + spill).clip(0, 255)
    return replace(sprite, colors=painted + highlight * (255 - painted))


def lighting_of(sprite: Sprite, to_frame: np.ndarray) -> Lighting:
    """The plane that best fits a sprite's log brightness. `to_frame` is the (3, 3) map from pixels to its frame."""
    solid = sprite.alpha >= 0.5 * sprite.alpha.max()
    places = _places(sprite, to_frame)[solid]
    brightness = np.log(sprite.colors[solid] @ LUMA + _BLACK_LEVEL)
    damping = 0.01 * len(places) * np.diag([0, 1, 1])  # a sliver says little about a slope
    level, along_x, along_y = np.linalg.solve(places.T @ places + damping, places.T @ brightness).tolist()
    return level, along_x, along_y


def relight(sprite: Sprite, to_frame: np.ndarray, change: Lighting) -> Sprite:
    gain = np.exp(_places(sprite, to_frame) @ change).clip(*_GAINS).astype(np.float32)
    return replace(sprite, colors=(sprite.colors * gain[..., None]).clip(0, 255))


def _places(sprite: Sprite, to_frame: np.ndarray) -> np.ndarray:
    """(h, w, 3): 1, and each pixel's x and y in the frame."""
    left, top, right, bottom = sprite.window
    xs, ys = np.meshgrid(np.arange(left, right) + 0.5, np.arange(top, bottom) + 0.5)
    return np.dstack([xs, ys, np.ones_like(xs)]) @ to_frame[[2, 0, 1]].T
