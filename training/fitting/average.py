"""The baseline that fits nothing: detect, crop, average, and paste the mean into every box."""

import numpy as np
import torch
from torch import Tensor

from training.counter.result import Count
from training.fitting.alignment import cut_patches
from training.scene.elements import SIDE, Elements


def fit_average(image: np.ndarray, found: Count) -> tuple[list[Tensor], Elements]:
    target, labels = torch.from_numpy(image).permute(2, 0, 1)[None] / 255, torch.from_numpy(found.labels)[None, None]
    boxes = torch.tensor(found.boxes, dtype=torch.float32)
    center, frame = (boxes[:, :2] + boxes[:, 2:]) / 2, torch.diag_embed((boxes[:, 2:] - boxes[:, :2]).clamp(min=1) / 2)
    prototypes, parts = [], []
    for index, kind in enumerate(np.unique(found.detections.kinds)):
        members = torch.from_numpy(np.flatnonzero(found.detections.kinds == kind))
        colors = cut_patches(target, center[members], frame[members], SIDE)
        mask = (
            cut_patches(labels.float(), center[members], frame[members], SIDE, "nearest")
            == members.view(-1, 1, 1, 1) + 1
        )
        mean = torch.cat([(colors * mask).sum(0) / mask.sum(0).clamp(min=1), mask.float().mean(0)])
        prototypes.append(mean.expand(2, -1, -1, -1))
        parts.append(Elements.at(center[members], torch.linalg.inv(frame[members]), index))
    return prototypes, Elements.join(parts)
