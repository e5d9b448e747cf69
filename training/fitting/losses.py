"""The paper's losses. Pictures are (B, 3, H, W) in 0-1."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from training.config import CropsConfig

_WINDOW = 8
_PUBLISHED = CropsConfig()


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """Mean structural similarity over 8x8 windows that overlap by half."""
    moments = torch.cat([first, second, first * first + second * second, first * second], 1)
    pooled = F.avg_pool2d(F.avg_pool2d(moments, _WINDOW // 2), 2, 1)
    mean_first, mean_second, squares, product = pooled.chunk(4, 1)
    means_squared, means_product = mean_first**2 + mean_second**2, mean_first * mean_second
    luminance = (2 * means_product + 0.01**2) / (means_squared + 0.01**2)
    return (luminance * (2 * (product - means_product) + 0.03**2) / (squares - means_squared + 0.03**2)).mean()


def reconstruction_loss(picture: Tensor, target: Tensor, config: CropsConfig = _PUBLISHED) -> Tensor:
    pixels = F.huber_loss(picture, target, delta=config.huber_threshold)
    return pixels + config.ssim_weight * (1 - ssim(picture, target))


def location_loss(centers: Tensor, logits: Tensor, points: list[Tensor]) -> Tensor:
    """Match (B, K, 2) centres to each crop's points, pull them there, and make them the only elements present."""
    matched, distances = torch.zeros_like(logits), [logits.new_zeros(0)]
    for crop, wanted in enumerate(points):
        distance = (centers[crop, :, None] - wanted.to(centers.device)).abs().sum(2)
        cost = (distance - 0.05 * logits[crop, :, None].sigmoid()).detach().cpu().numpy()
        queries, targets = map(torch.as_tensor, linear_sum_assignment(np.nan_to_num(cost)))
        matched[crop, queries] = 1
        distances.append(distance[queries, targets])
    return 2 * torch.cat(distances).sum() / matched.sum().clamp(min=1) + F.binary_cross_entropy_with_logits(
        logits, matched
    )


def exemplar_loss(alone: Tensor, target: Tensor, boxes: Tensor, logits: Tensor) -> Tensor:
    """One element `alone` over the background must explain its (B, 4) box, in pixels, and be present."""
    ys, xs = (torch.arange(side, device=target.device) + 0.5 for side in target.shape[2:])
    inside = ((boxes[:, 1:2] < ys) & (ys < boxes[:, 3:]))[:, :, None] & ((boxes[:, :1] < xs) & (xs < boxes[:, 2:3]))[
        :, None
    ]
    errors = F.huber_loss(alone, target, reduction="none").mean(1) * inside
    return (errors.sum((1, 2)) / inside.sum((1, 2)).clamp(min=1)).mean() + 0.01 * F.softplus(-logits).mean()
