"""The paper's losses, each a scalar. Pictures are (B, 3, H, W) in 0-1."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from training.config import CropsConfig

# In crop sides: how much farther away a present element may be than an absent one, and still win a match.
# More keeps matches steady from step to step; less gives each object the element that is nearest.
PRESENCE_BONUS = 0.05
_WINDOW = 8  # pixels
_LUMINANCE_FLOOR, _CONTRAST_FLOOR = 0.01**2, 0.03**2  # SSIM's standard constants
_DISTANCE_WEIGHT = 2  # of a matched element's distance, beside the cross-entropy of its presence
_ABSENCE_WEIGHT = 0.01  # of the exemplar's element being absent, beside its colour error
_PUBLISHED = CropsConfig()


def ssim(first: Tensor, second: Tensor) -> Tensor:
    """Mean structural similarity over 8x8 windows that overlap by half."""
    moments = torch.cat([first, second, first * first + second * second, first * second], 1)
    quarters = F.avg_pool2d(moments, _WINDOW // 2)
    mean_first, mean_second, squares, product = F.avg_pool2d(quarters, 2, 1).chunk(4, 1)
    means_squared = mean_first**2 + mean_second**2
    means_product = mean_first * mean_second
    luminance = (2 * means_product + _LUMINANCE_FLOOR) / (means_squared + _LUMINANCE_FLOOR)
    covariance = product - means_product
    variances = squares - means_squared
    return (luminance * (2 * covariance + _CONTRAST_FLOOR) / (variances + _CONTRAST_FLOOR)).mean()


def reconstruction_loss(picture: Tensor, target: Tensor, config: CropsConfig = _PUBLISHED) -> Tensor:
    pixels = F.huber_loss(picture, target, delta=config.huber_threshold)
    return pixels + config.ssim_weight * (1 - ssim(picture, target))


def location_loss(centers: Tensor, logits: Tensor, points: list[Tensor]) -> Tensor:
    """Match (B, K, 2) centres to each crop's (N, 2) points, pull them there, and make only those elements present.

    Places are fractions of the crop's side, and `logits` is (B, K).
    """
    matched = torch.zeros_like(logits)
    distances = []
    for crop, wanted in enumerate(points):
        distance = (centers[crop, :, None] - wanted.to(centers.device)).abs().sum(2)  # (K, N)
        cost = distance - PRESENCE_BONUS * logits[crop, :, None].sigmoid()
        # A run that has diverged is reported by the training loop, and must not fail here first.
        pairs = linear_sum_assignment(np.nan_to_num(cost.detach().cpu().numpy()))
        queries, targets = (torch.as_tensor(side, device=centers.device) for side in pairs)
        matched[crop, queries] = 1
        distances.append(distance[queries, targets])
    pull = _DISTANCE_WEIGHT * torch.cat(distances).sum() / matched.sum().clamp(min=1)
    return pull + F.binary_cross_entropy_with_logits(logits, matched)


def exemplar_loss(alone: Tensor, target: Tensor, boxes: Tensor, logits: Tensor) -> Tensor:
    """One element `alone` over the background must explain its box, (B, 4) in pixels, and have a high (B,) logit."""
    ys, xs = (torch.arange(side, device=target.device) + 0.5 for side in target.shape[2:])
    left, top, right, bottom = boxes.split(1, 1)
    rows = (top < ys) & (ys < bottom)
    columns = (left < xs) & (xs < right)
    inside = rows[:, :, None] & columns[:, None, :]
    errors = F.huber_loss(alone, target, reduction="none").mean(1) * inside
    mean_errors = errors.sum((1, 2)) / inside.sum((1, 2)).clamp(min=1)
    return mean_errors.mean() + _ABSENCE_WEIGHT * F.softplus(-logits).mean()
