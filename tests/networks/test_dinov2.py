from pathlib import Path

import pytest
import torch
from skimage import data

from training.config import DINOV2_SMALL
from training.networks import backbones
from training.networks.dinov2 import Dinov2


@pytest.mark.parametrize(("dtype", "least_cosine"), [(torch.float32, 0.9999), (torch.bfloat16, 0.98)])
@torch.inference_mode()
def test_it_gives_timm_s_features(dtype, least_cosine):
    images = backbones.normalize(torch.from_numpy(data.astronaut()[None, 30:114, 170:282]))
    theirs = backbones.pretrained(DINOV2_SMALL, dynamic_img_size=True).eval()
    expected = theirs.forward_intermediates(images, [3, 7], intermediates_only=True, output_fmt="NLC")
    ours = Dinov2(Path(backbones._hub_file(DINOV2_SMALL)), 8, torch.device("cpu"), dtype)
    for block, true in zip(ours(images.to(dtype), [3, 7]), expected, strict=True):
        assert torch.cosine_similarity(block.float(), true, 2).min() > least_cosine
        assert (block.float().norm() / true.norm()).item() == pytest.approx(1, abs=0.02)
