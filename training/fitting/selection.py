"""Choosing elements by what they add to the reconstruction."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.scene.elements import Elements
from training.scene.renderer import Raster


class Verdict(NamedTuple):
    kept: np.ndarray  # (N,) bool
    gain: np.ndarray  # (N,) fall in half the squared error, summed over pixels and averaged over channels
    explained: np.ndarray  # (N,) that gain as a share of the error where the element shows


@torch.no_grad()
def select(
    prototypes: list[Tensor],
    candidates: Elements,
    target: Tensor,
    background: Tensor,
    least_gain: float | np.ndarray,
    most_overlap: float | np.ndarray,
) -> Verdict:
    """From front to back, put each candidate behind those kept so far, and keep it if it pays and overlaps little.

    Overlap is intersection over union, taking what already covers a candidate to be as large as the candidate.
    """
    count = len(candidates)
    verdict = Verdict(np.zeros(count, bool), np.zeros(count), np.zeros(count))
    raster = Raster(candidates, *target.shape[2:])
    if not raster.layers:
        return verdict
    colors, alphas = (part.cpu().numpy() for part in raster.fragments(prototypes, candidates))
    behind, error, real = (
        raster.to_tiles(part).cpu().numpy()
        for part in (background, background - target, torch.ones_like(target[:, :1]))
    )
    clear = real[0].copy()
    element, slot = raster.element.cpu().numpy(), raster.slot.cpu().numpy()
    owned = np.split(np.argsort(element, kind="stable"), np.bincount(element, minlength=count).cumsum()[:-1])
    needed, allowed = np.broadcast_to(least_gain, count), np.broadcast_to(most_overlap, count)
    for index in reversed(range(count)):
        tiles = slot[owned[index]]
        alpha = alphas[owned[index]] * real[0, tiles]
        shown, before = alpha * clear[tiles], error[:, tiles]
        after = before + shown * (colors[:, owned[index]] - behind[:, tiles])
        verdict.gain[index] = gain = (before**2 - after**2).sum() / 6
        verdict.explained[index] = gain / ((before**2 * np.minimum(2 * shown, 1)).sum() / 6 + 1e-9)
        hidden = 1 - shown.sum() / (alpha.sum() + 1e-9)
        if gain > needed[index] and hidden / (2 - hidden) < allowed[index]:
            verdict.kept[index], error[:, tiles] = True, after
            clear[tiles] -= shown
    return verdict
