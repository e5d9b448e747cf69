"""What the fast fit takes for granted where the picture does not say. Each weight trades detail for tidiness."""

import cv2
import numpy as np
import torch
from torch import Tensor

from synthgen.common.compiling import kernel

_STRAIN = 5e-4  # against stretching an element; turning it is free
_MIXING = 1e-3  # against making one colour channel from another
_GRAIN = 0.0005  # against noise in a prototype's colours
_RAGGED = 0.002  # against a jagged outline
_HAZE = 0.002  # against half-transparent areas
_DRIFT = 0.001  # against change from knot to knot
_COLOR_DRIFT = 0.05  # of a colour channel's drift beside the outline's: objects differ more in colour than in shape
_CORE = 0.3  # of a prototype's greatest opacity; what is more opaque lies within its outline
_GROWTH = 0.12  # of a prototype's side: room to regain tips that masks cut off, against taking in shadows


def element_prior(warp: Tensor, color: Tensor) -> Tensor:
    """The cost of (N, 2, 2) changes of frame and of (N, 3, 4) colour transforms."""
    strain = warp + warp.mT
    mixing = color[..., :3] * (1 - torch.eye(3))
    return _STRAIN * strain.square().sum() + _MIXING * mixing.square().sum()


def prototype_pull(knots: Tensor, owner: Tensor, users: Tensor) -> Tensor:
    """The gradient of the cost of all (K, S, S, 4) knots, which is the mean over texels of each term.

    (K,) `owner` is each one's prototype, and `users` its number of elements.
    """
    bend = np.array([_GRAIN / 3] * 3 + [_RAGGED], np.float32)
    drift = _DRIFT * np.array([_COLOR_DRIFT] * 3 + [1], np.float32)
    # The evidence grows with the number of elements, and the prior only with its root.
    weights = users.sqrt().numpy() / knots.shape[1] ** 2
    texels = knots.detach().flatten(1).numpy()
    repeats = texels.shape[1] // 4
    pull = _pull(
        texels, 4 * knots.shape[1], owner.numpy(), weights, np.tile(bend, repeats), np.tile(drift, repeats), _HAZE
    )
    return torch.from_numpy(pull).view_as(knots)


@kernel
def _pull(
    knots: np.ndarray,
    row: int,
    owner: np.ndarray,
    weights: np.ndarray,
    bend: np.ndarray,
    drift: np.ndarray,
    haze: float,
) -> np.ndarray:
    """Each knot is one flat array, with `row` values to a row of texels; `bend` and `drift` weigh each value."""
    pull, length, two = np.zeros_like(knots), knots.shape[1], np.float32(2)
    for index, knot in enumerate(knots):
        out, weight = pull[index], two * weights[index]
        # A row's end runs on into the next one's start, which is harmless: a knot's edge is transparent.
        for step in (4, row):
            inner = length - 2 * step
            curve = weight * bend[:inner] * (knot[:inner] - two * knot[step:-step] + knot[2 * step :])
            before, middle, after = out[:inner], out[step:-step], out[2 * step :]
            for at in range(inner):
                before[at] += curve[at]
            for at in range(inner):
                middle[at] -= two * curve[at]
            for at in range(inner):
                after[at] += curve[at]
        for at in range(3, length, 4):
            out[at] += weight * haze * (0.5 - knot[at])  # of alpha * (1 - alpha)
        if index + 1 < len(knots) and owner[index + 1] == owner[index]:
            following, onward = knots[index + 1], pull[index + 1]
            for at in range(length):
                gap = weight * drift[at] * (following[at] - knot[at])
                out[at] -= gap
                onward[at] += gap
    return pull


def support(knots: Tensor) -> Tensor:
    """1 where a (knots, 4, S, S) prototype may have a value. Opacity is 0 far from its outline, and on its edge."""
    alpha = knots[:, 3].mean(0)
    core = (alpha >= _CORE * alpha.max()).byte().numpy()
    reach = max(round(_GROWTH * knots.shape[2]), 1)
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1, 2 * reach + 1))
    near = torch.from_numpy(cv2.dilate(core, disc))
    allowed = torch.ones_like(knots)
    allowed[:, 3] = 0
    allowed[:, 3, 1:-1, 1:-1] = near[1:-1, 1:-1]
    return allowed
