"""How alike two (H, W, 3) uint8 pictures are."""

import math
import warnings
from functools import cache
from typing import Any

import numpy as np
import torch
from skimage.metrics import structural_similarity

from training.networks.backbones import pretrained
from training.networks.device import device

_BEST_PSNR = 60.0  # what equal pictures score, so that means stay finite


def psnr(first: np.ndarray, second: np.ndarray) -> float:
    error = float(np.mean((first.astype(float) - second) ** 2))
    return min(10 * math.log10(255**2 / error), _BEST_PSNR) if error else _BEST_PSNR


def ssim(first: np.ndarray, second: np.ndarray) -> float:
    return float(structural_similarity(first, second, channel_axis=2))


@torch.no_grad()
def lpips(first: np.ndarray, second: np.ndarray) -> float:
    pair = torch.from_numpy(np.stack([first, second])).to(device()).permute(0, 3, 1, 2) / 127.5 - 1
    return float(_lpips_vgg()(pair[:1], pair[1:]))


@cache
def _lpips_vgg() -> Any:
    """The lpips package's linear layers over torchvision's VGG-16 weights, which timm serves as safetensors."""
    from lpips import LPIPS

    with warnings.catch_warnings(action="ignore"):  # it calls torchvision with deprecated arguments
        model = LPIPS(net="vgg", pnet_rand=True, verbose=False)
    vgg = pretrained("vgg16.tv_in1k").features.state_dict()
    model.net.load_state_dict({name: vgg[name.partition(".")[2]] for name in model.net.state_dict()})
    return model.to(device())
