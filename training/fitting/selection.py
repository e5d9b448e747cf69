"""Choosing elements by what they add to the reconstruction."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.scene.elements import Elements
from training.scene.renderer import Raster

GAIN_DIVISOR = 2 * 3  # from a sum of squares over three channels to a gain: half their mean, as in the Huber loss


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

    The pictures are (1, 3, H, W) in 0-1. Each limit is one number, or (N,) for the N candidates. Overlap is
    intersection over union, taking what already covers a candidate to be as large as the candidate.
    """
    count = len(candidates)
    verdict = Verdict(np.zeros(count, bool), np.zeros(count), np.zeros(count))
    raster = Raster(candidates, *target.shape[2:])
    if not raster.layers:
        return verdict
    least_gains, most_overlaps = np.broadcast_to(least_gain, count), np.broadcast_to(most_overlap, count)

    # The loop takes many small steps, which NumPy does faster than torch.
    colors, alphas = (part.cpu().numpy() for part in raster.fragments(prototypes, candidates))
    behind = raster.to_tiles(background).cpu().numpy()
    error = raster.to_tiles(background - target).cpu().numpy()
    on_canvas = raster.to_tiles(torch.ones_like(target[:, :1]))[0].cpu().numpy()  # the last tiles stick out
    clear = on_canvas.copy()  # how much of each pixel no kept element covers
    element, slot = raster.element.cpu().numpy(), raster.slot.cpu().numpy()
    ends = np.bincount(element, minlength=count).cumsum()
    fragments_of = np.split(np.argsort(element, kind="stable"), ends[:-1])

    for index in reversed(range(count)):
        fragments = fragments_of[index]
        tiles = slot[fragments]
        alpha = alphas[fragments] * on_canvas[tiles]
        shown = alpha * clear[tiles]
        before = error[:, tiles]
        after = before + shown * (colors[:, fragments] - behind[:, tiles])
        gain = (before**2 - after**2).sum() / GAIN_DIVISOR
        error_where_shown = (before**2 * np.minimum(2 * shown, 1)).sum() / GAIN_DIVISOR
        verdict.gain[index] = gain
        verdict.explained[index] = gain / (error_where_shown + 1e-9)

        hidden = 1 - shown.sum() / (alpha.sum() + 1e-9)
        overlap = hidden / (2 - hidden)
        if gain > least_gains[index] and overlap < most_overlaps[index]:
            verdict.kept[index] = True
            error[:, tiles] = after
            clear[tiles] -= shown
    return verdict
