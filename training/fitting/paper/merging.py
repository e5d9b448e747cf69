"""One element for each counted object, where the decoder's windows have proposed several, or one for each part."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from training.fitting.alignment import matrix_root
from training.fitting.objects import MaskMoments
from training.fitting.patches import as_floats
from training.scene.elements import Elements
from training.scene.frames import moments


def merge_parts(
    candidates: Elements, knots: Tensor, labels: np.ndarray, masks: MaskMoments
) -> tuple[Elements, np.ndarray]:
    """The elements, still with the likeliest last; and (N,) bool, which of them stand for an object of the `labels`.

    Of the candidates centred on one object, the one nearest to its middle stays, and is stretched over all of it.
    `knots` is their (knots, 4, S, S) prototype, and `masks` measures the (H, W) `labels`.
    """
    centers = candidates.center.cpu().numpy()
    x, y = centers.astype(int).clip(0, np.array(labels.shape[::-1]) - 1).T
    owner = labels[y, x] - 1
    nearest_first = np.argsort(np.linalg.norm(centers - masks.center[owner], axis=1), kind="stable")
    owners, first = np.unique(owner[nearest_first], return_index=True)
    chosen = np.sort(nearest_first[first[owners >= 0]])

    whole = candidates[chosen].detached()
    outline = moments(knots[:, 3].mean(0).cpu().numpy())
    frames = torch.linalg.inv(whole.inverse)
    covers = frames @ as_floats(outline.covariance) @ frames.mT
    frames = matrix_root(as_floats(masks.covariance[owner[chosen]])) @ torch.linalg.inv(matrix_root(covers)) @ frames
    center = as_floats(masks.center[owner[chosen]]) - frames @ as_floats(outline.center)
    device = candidates.center.device
    merged = replace(candidates[chosen], center=center.to(device), inverse=torch.linalg.inv(frames).to(device))

    loose = candidates[owner < 0]
    return Elements.join([loose, merged]), np.arange(len(loose) + len(merged)) >= len(loose)
