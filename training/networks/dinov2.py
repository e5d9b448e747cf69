"""The default backbone, DINOv2-S, run from timm's weights file.

timm's own model gives the same features, and importing timm takes longer than counting a photo does.
"""

from functools import lru_cache
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn import functional as F

WIDTH, DEPTH, PATCH = 384, 12, 14
_HEADS = 6


class Dinov2:
    """The first `depth` blocks. Only their tensors are read."""

    def __init__(self, file: Path, depth: int, device: torch.device, dtype: torch.dtype) -> None:
        wanted = ("cls_token", "pos_embed", "patch_embed.", *(f"blocks.{index}." for index in range(depth)))
        with safe_open(file, "pt") as stored:
            names = list(stored.keys())
            tensors = {name: stored.get_tensor(name).float() for name in names if name.startswith(wanted)}
        self._positions = tensors.pop("pos_embed")
        self._tensors = {name: tensor.to(device, dtype) for name, tensor in tensors.items()}
        self._positions_for = lru_cache(16)(self._resampled_positions)

    def __call__(self, images: Tensor, indices: list[int]) -> list[Tensor]:
        """(B, patches, WIDTH) after each of the blocks `indices`, from (B, 3, H, W) with sides that PATCH divides."""
        patches = F.conv2d(images, *self._layer("patch_embed.proj"), stride=PATCH)
        class_token = self._tensors["cls_token"].expand(len(images), -1, -1)
        tokens = torch.cat([class_token, patches.flatten(2).mT], 1) + self._positions_for(*patches.shape[2:])
        outputs = {}
        for index in range(max(indices) + 1):
            tokens = self._block(tokens, f"blocks.{index}")
            if index in indices:
                outputs[index] = tokens[:, 1:]
        return [outputs[index] for index in indices]

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]

    def _block(self, tokens: Tensor, name: str) -> Tensor:
        normed = F.layer_norm(tokens, [WIDTH], *self._layer(f"{name}.norm1"), eps=1e-6)
        packed = F.linear(normed, *self._layer(f"{name}.attn.qkv"))
        query, key, value = packed.unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = _attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens.addcmul(
            F.linear(attended, *self._layer(f"{name}.attn.proj")), self._tensors[f"{name}.ls1.gamma"]
        )
        normed = F.layer_norm(tokens, [WIDTH], *self._layer(f"{name}.norm2"), eps=1e-6)
        hidden = F.gelu(F.linear(normed, *self._layer(f"{name}.mlp.fc1")))
        return tokens.addcmul(F.linear(hidden, *self._layer(f"{name}.mlp.fc2")), self._tensors[f"{name}.ls2.gamma"])

    def _resampled_positions(self, rows: int, columns: int) -> Tensor:
        of_class, of_patches = self._positions[:, :1], self._positions[:, 1:]
        side = round(of_patches.shape[1] ** 0.5)
        grid = of_patches.unflatten(1, (side, side)).permute(0, 3, 1, 2)
        grid = F.interpolate(grid, (rows, columns), mode="bicubic", antialias=True)
        return torch.cat([of_class, grid.flatten(2).mT], 1).to(self._tensors["cls_token"])


def _attention(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    if query.device.type == "cpu" and query.dtype == torch.bfloat16:
        # torch's own kernel gains nothing from bfloat16 on most processors, and takes twice as long on a tile.
        return ((query * query.shape[-1] ** -0.5) @ key.mT).softmax(-1) @ value
    return F.scaled_dot_product_attention(query, key, value)
