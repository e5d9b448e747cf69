"""What the fast fit takes for granted where the picture does not say. Each weight trades detail for tidiness."""

import cv2
import torch
from torch import Tensor
from torch.nn import functional as F

_STRAIN = 5e-4  # against stretching an element; turning it is free
_MIXING = 1e-3  # against making one colour channel from another
_GRAIN = 0.02  # against noise in a prototype's colours
_RAGGED = 0.02  # against a jagged outline
_HAZE = 0.025  # against half-transparent areas
_DRIFT = 0.015  # against change from knot to knot
_COLOR_DRIFT = 0.05  # of a colour channel's drift beside the outline's: objects differ more in colour than in shape
_CORE = 0.3  # of a prototype's greatest opacity; what is more opaque lies within its outline
_GROWTH = 0.08  # of a prototype's side: room to regain tips that masks cut off, against taking in shadows


def element_prior(warp: Tensor, color: Tensor) -> Tensor:
    """The cost of (N, 2, 2) changes of frame and of (N, 3, 4) colour transforms."""
    strain = warp + warp.mT
    mixing = color[..., :3] * (1 - torch.eye(3))
    return _STRAIN * strain.square().sum() + _MIXING * mixing.square().sum()


def prototype_prior(knots: Tensor, owner: Tensor, users: Tensor) -> Tensor:
    """The cost of all (K, 4, S, S) knots. (K,) `owner` is each one's prototype, and `users` its number of elements."""
    bends_down = knots.diff(n=2, dim=2).square().mean((2, 3))
    bends_across = knots.diff(n=2, dim=3).square().mean((2, 3))
    bends = bends_down + bends_across
    alpha = knots[:, 3]
    haze = (alpha * (1 - alpha)).mean((1, 2))
    steps = knots.diff(dim=0).square().mean((2, 3)) @ knots.new_tensor([_COLOR_DRIFT] * 3 + [1])
    drift = steps * (owner.diff() == 0)  # not from one prototype's last knot to the next one's first
    roughness = bends @ knots.new_tensor([_GRAIN / 3] * 3 + [_RAGGED])
    each = roughness + _HAZE * haze + _DRIFT * F.pad(drift, (0, 1))
    # The evidence grows with the number of elements, and the prior only with its root.
    return (each * users.sqrt()).sum()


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
