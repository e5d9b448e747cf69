"""The baseline that fits nothing: detect, crop, average, and paste the mean into every box."""

import numpy as np
import torch
from torch import Tensor

from training.fitting.objects import Objects
from training.fitting.patches import as_channels, as_floats, cut_owners, cut_patches
from training.scene.elements import SIDE, Elements


def fit_average(image: np.ndarray, objects: Objects) -> tuple[list[Tensor], Elements, np.ndarray]:
    """As `fit_fast`. Each prototype has two equal knots."""
    target, labels = as_channels(image), torch.from_numpy(objects.labels)
    boxes = as_floats(objects.boxes)
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    frames = torch.diag_embed((boxes[:, 2:] - boxes[:, :2]).clamp(min=1) / 2)
    prototypes, parts = [], []
    for kind in range(len(objects.names)):
        members = torch.from_numpy(np.flatnonzero(objects.kinds == kind))
        center, frame = centers[members], frames[members]
        colors = cut_patches(target, center, frame, SIDE)
        mask = cut_owners(labels, center, frame, SIDE) == members[:, None, None, None] + 1
        mean_color = (colors * mask).sum(0) / mask.sum(0).clamp(min=1)
        rgba = torch.cat([mean_color, mask.float().mean(0)])
        prototypes.append(rgba.expand(2, -1, -1, -1))
        parts.append(Elements.at(center, torch.linalg.inv(frame), kind))
    return prototypes, Elements.join(parts), np.argsort(objects.kinds, kind="stable") + 1
