"""Frozen pretrained networks, by timm name."""

import contextlib
import logging
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn
from torch.nn import functional as F

from synthgen.common.errors import InputError
from training.common.geometry import tiles
from training.config import DINOV2_SMALL
from training.networks import dinov2
from training.networks.device import device, fast_dtype

TOKEN = 16  # input pixels to a token, whatever the ViT's own patch size
RANDOM = "random"  # in place of a backbone's file
# In tokens. Attention is quadratic, so a picture of more than _ONE_PASS is put together from tiles,
# which are about as large as the training crops. Overlapping them took an eighth more time, and counted no better.
_ONE_PASS, _TILE = 450, 18
# The revisions that the shipped weights and the figures were made with.
_REVISIONS = {
    DINOV2_SMALL: "4610ca143709d58a633b6397a74412c2c3842454",
    "resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}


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
    repository, revision = (f"timm/{name}", _REVISIONS[name]) if name in _REVISIONS else (_repository(name), None)
    return download(repository, "model.safetensors", revision)


def download(repository: str, name: str, revision: str | None) -> str:
    """A file's path: from the local cache or, the first time only, from the Hugging Face hub."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    if isinstance(file := try_to_load_from_cache(repository, name, revision=revision), str):
        return file
    try:
        return hf_hub_download(repository, name, revision=revision)
    except Exception as error:  # the hub client raises its transport's errors as well as its own
        raise InputError(
            f"{repository}: this network is downloaded from huggingface.co once, and that failed "
            f"({type(error).__name__}); connect, or copy ~/.cache/huggingface from a machine that has it"
        ) from None


def _repository(name: str) -> str:
    import timm

    with contextlib.suppress(RuntimeError):  # an unknown tag
        if repository := getattr(timm.models.get_pretrained_cfg(name), "hf_hub_id", None):
            return repository
    raise InputError(f"{name}: timm has no pretrained weights of this name; give yours as NAME=FILE.safetensors")


def normalize(images: Tensor) -> Tensor:
    """(B, H, W, 3) uint8 to channels-last (B, 3, H, W), in ImageNet's units, which the ResNets and DINOv2 take."""
    mean, deviation = _imagenet(images.device)
    return ((images - mean) / deviation).permute(0, 3, 1, 2)


@cache
@torch.inference_mode(False)
def _imagenet(on: torch.device) -> Tensor:
    return torch.tensor([[123.7, 116.3, 103.5], [58.4, 57.1, 57.4]], device=on)


class FrozenViT:
    """Patch features of chosen blocks. Not a Module, so that it stays out of checkpoints and optimisers."""

    def __init__(self, run: Callable[[Tensor], list[Tensor]], width: int, patch: int) -> None:
        self._run, self.width, self._patch = run, width, patch

    @torch.no_grad()
    def __call__(self, images: Tensor, tiled: bool = True) -> list[Tensor]:
        """(B, width, H / TOKEN, W / TOKEN) for each block, from what `normalize` gives."""
        rows, columns = (side // TOKEN for side in images.shape[2:])
        if self._patch != TOKEN:
            images = F.interpolate(images, (rows * self._patch, columns * self._patch), mode="bilinear")
        images = images.to(fast_dtype())
        if not tiled or rows * columns <= _ONE_PASS:
            return [block.permute(0, 3, 1, 2) for block in self._tokens(images)]
        whole: list[Tensor] = []
        for (x0, y0, x1, y1), _ in tiles(columns, rows, _TILE, margin=0):
            parts = self._tokens(images[..., y0 * self._patch : y1 * self._patch, x0 * self._patch : x1 * self._patch])
            whole = whole or [part.new_empty(len(images), rows, columns, self.width) for part in parts]
            for block, part in zip(whole, parts, strict=True):
                block[:, y0:y1, x0:x1] = part
        return [block.permute(0, 3, 1, 2) for block in whole]

    def _tokens(self, images: Tensor) -> list[Tensor]:
        with torch.autocast(images.device.type, enabled=False):
            return [block.unflatten(1, (images.shape[2] // self._patch, -1)) for block in self._run(images)]


@cache
def frozen_vit(name: str, blocks: tuple[int, ...]) -> FrozenViT:
    """`blocks` are counted from 1."""
    indices = [block - 1 for block in blocks]
    if name == DINOV2_SMALL and max(blocks) <= dinov2.DEPTH:
        default = dinov2.Dinov2(Path(_hub_file(name)), max(blocks), device(), fast_dtype())
        return FrozenViT(partial(default, indices=indices), dinov2.WIDTH, dinov2.PATCH)
    model = pretrained(name, dynamic_img_size=True, num_classes=0)
    if max(blocks) > len(model.blocks):
        raise InputError(f"{name}: has {len(model.blocks)} blocks, not {max(blocks)}")
    model.prune_intermediate_layers(indices)
    model.eval().requires_grad_(False).to(device(), fast_dtype())
    own = 255 * torch.tensor([model.pretrained_cfg["mean"], model.pretrained_cfg["std"]], device=device())
    mean, deviation = _imagenet(device())
    gain, shift = (part.view(3, 1, 1).to(fast_dtype()) for part in (deviation / own[1], (mean - own[0]) / own[1]))

    def run(images: Tensor) -> list[Tensor]:
        options = {"stop_early": True, "intermediates_only": True, "output_fmt": "NLC"}
        return model.forward_intermediates(images * gain + shift, indices, **options)

    return FrozenViT(run, model.embed_dim, model.patch_embed.patch_size[0])


class ResNetFront(nn.Module):
    """ResNet-18 up to stride 8, frozen, with batch norm folded into the convolutions.

    timm's stages would compute the same, but importing timm nearly doubles the time of a cold `repeats count`.
    """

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
