"""Frozen pretrained networks, by timm name."""

import contextlib
import logging
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F

from synthgen.common.errors import InputError
from training.networks.device import device, fast_dtype

TOKEN = 16  # input pixels to a token, whatever the ViT's own patch size
RANDOM = "random"  # in place of a backbone's file


def pretrained(name: str, **options: Any) -> Any:
    """A timm model, as `NAME` or, with weights of the user's own, `NAME=FILE.safetensors`; or `NAME=random`."""
    import timm  # two seconds that editing a fit need not wait

    name, _, file = name.partition("=")
    if not timm.is_model(name):
        raise InputError(f"{name}: not the name of a timm model")
    if file not in ("", RANDOM) and not (file.endswith(".safetensors") and Path(file).is_file()):
        raise InputError(f"{file}: not a .safetensors file")
    if file != RANDOM:
        options |= {
            "pretrained": True,
            "pretrained_cfg_overlay": {"file": file or _hub_file(name), "custom_load": False},
        }
    try:
        with torch.random.fork_rng(devices=[]):  # or a seeded run would depend on whether the backbone is cached
            torch.default_generator.manual_seed(0)  # random weights are then the same at every load
            return timm.create_model(name, **options)
    except (RuntimeError, SafetensorError, TypeError) as error:
        raise InputError(f"{file or name}: cannot be used as this backbone ({str(error).splitlines()[0]})") from None


def _hub_file(name: str) -> str:
    """From the local cache or, the first time only, from the Hugging Face hub."""
    import timm
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    repository = None
    with contextlib.suppress(RuntimeError):  # an unknown tag
        repository = getattr(timm.models.get_pretrained_cfg(name), "hf_hub_id", None)
    if not repository:
        raise InputError(f"{name}: timm has no pretrained weights of this name; give yours as NAME=FILE.safetensors")
    if isinstance(file := try_to_load_from_cache(repository, "model.safetensors"), str):
        return file
    try:
        return hf_hub_download(repository, "model.safetensors")
    except Exception as error:  # the hub client raises its transport's errors as well as its own
        raise InputError(
            f"{repository}: this backbone is downloaded from huggingface.co once, and that failed "
            f"({type(error).__name__}); connect, copy ~/.cache/huggingface from a machine that has it, "
            "or set the backbone to NAME=FILE.safetensors"
        ) from None


def normalize(images: Tensor) -> Tensor:
    """(B, H, W, 3) uint8 to channels-last (B, 3, H, W), in ImageNet's units."""
    mean, deviation = torch.tensor([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], device=images.device)
    return ((images - mean) / deviation).permute(0, 3, 1, 2)


class FrozenViT:
    """Patch features of chosen blocks. Not a Module, so that it stays out of checkpoints and optimisers."""

    def __init__(self, model: Any, blocks: tuple[int, ...]) -> None:
        self.indices = [block - 1 for block in blocks]
        model.prune_intermediate_layers(self.indices)
        self.model = model.eval().requires_grad_(False).to(device(), fast_dtype())
        self.width: int = model.embed_dim

    @torch.no_grad()
    def __call__(self, images: Tensor) -> list[Tensor]:
        """(B, width, H / TOKEN, W / TOKEN) for each block, from normalised images."""
        patch = self.model.patch_embed.patch_size[0]
        if patch != TOKEN:
            images = F.interpolate(images, [side // TOKEN * patch for side in images.shape[2:]], mode="bilinear")
        with torch.autocast(images.device.type, enabled=False):
            tokens = self.model.forward_intermediates(
                images.to(fast_dtype()), self.indices, stop_early=True, intermediates_only=True, output_fmt="NLC"
            )
        return [block.unflatten(1, (images.shape[2] // patch, -1)).permute(0, 3, 1, 2) for block in tokens]


@cache
def frozen_vit(name: str, blocks: tuple[int, ...]) -> FrozenViT:
    model = pretrained(name, dynamic_img_size=True, num_classes=0)
    if max(blocks) > len(model.blocks):
        raise InputError(f"{name}: has {len(model.blocks)} blocks, not {max(blocks)}")
    return FrozenViT(model, blocks)


class ResNetFront(nn.Module):
    """ResNet-18 up to stride 8, frozen, with batch norm folded into the convolutions."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 64, 7, 2, 3)
        widths = [(64, 64)] * 4 + [(64, 128)] + [(128, 128)] * 3
        self.convs = nn.ModuleList(nn.Conv2d(before, after, 3, after // before, 1) for before, after in widths)
        self.shortcut = nn.Conv2d(64, 128, 1, 2)
        self.requires_grad_(False)

    def load_pretrained(self) -> None:
        resnet = pretrained("resnet18.a1_in1k").eval()
        pairs = [(resnet.conv1, resnet.bn1)]
        for block in (*resnet.layer1, *resnet.layer2):
            pairs += [(block.conv1, block.bn1), (block.conv2, block.bn2)]
        pairs.append(tuple(resnet.layer2[0].downsample))
        for mine, pair in zip((self.stem, *self.convs, self.shortcut), pairs, strict=True):
            mine.load_state_dict(nn.utils.fuse_conv_bn_eval(*pair).state_dict())

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        stages = [F.max_pool2d(self.stem(images), 3, 2, 1).relu_()]
        for block in range(4):
            skip = self.shortcut(stages[-1]) if block == 2 else stages[-1]
            stages.append(self.convs[2 * block + 1](self.convs[2 * block](stages[-1]).relu_()).add_(skip).relu_())
        return stages[2], stages[4]
