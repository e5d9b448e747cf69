"""How alike two (H, W, 3) uint8 pictures are."""

import math
import warnings
from functools import cache
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from skimage.metrics import structural_similarity

from training.networks.backbones import pretrained
from training.networks.checkpoints import SHIPPED
from training.networks.device import device
from training.networks.seeding import seeded

_BEST_PSNR = 60.0  # what equal pictures score, so that means stay finite


def psnr(first: np.ndarray, second: np.ndarray) -> float:
    """In decibels; higher is more alike."""
    error = float(np.mean((first.astype(float) - second) ** 2))
    return min(10 * math.log10(255**2 / error), _BEST_PSNR) if error else _BEST_PSNR


def ssim(first: np.ndarray, second: np.ndarray) -> float:
    """1 for equal pictures."""
    return float(structural_similarity(first, second, channel_axis=2))


@torch.no_grad()
def lpips(first: np.ndarray, second: np.ndarray) -> float:
    """0 for equal pictures."""
    pair = torch.from_numpy(np.stack([first, second])).to(device()).permute(0, 3, 1, 2) / 127.5 - 1
    return float(_lpips_vgg()(pair[:1], pair[1:]))


@cache
def _lpips_vgg() -> Any:
    """LPIPS with all its weights from safetensors. Left to itself, the package would load two pickles."""
    from lpips import LPIPS

    with seeded(), warnings.catch_warnings(action="ignore"):  # it calls torchvision with deprecated arguments
        model = LPIPS(net="vgg", pretrained=False, pnet_rand=True, verbose=False)
    for name, weight in load_file(SHIPPED / "lpips-vgg.safetensors").items():
        model.get_parameter(name).data.copy_(weight)
    # These are torchvision's weights. What timm calls `N.weight`, LPIPS calls `sliceK.N.weight`.
    vgg = pretrained("vgg16.tv_in1k").features.state_dict()
    model.net.load_state_dict({name: vgg[name.partition(".")[2]] for name in model.net.state_dict()})
    return model.to(device())
