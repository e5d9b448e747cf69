"""The paper's network: queries read frozen features, heads make elements of them, a generator draws the prototype."""

import math
from pathlib import Path
from typing import NamedTuple

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from training.common.geometry import rotation
from training.config import DecoderConfig
from training.networks import checkpoints
from training.networks.backbones import TOKEN, frozen_vit, normalize
from training.scene.elements import SIDE, Elements

WIDTH = 64
_HEADS = 4
_NEUTRAL = -1  # the generator's input where the appearance head says zero; stored weights were trained at this value


class Prediction(NamedTuple):
    """For B crops and K queries. Lengths are fractions of the crop's side."""

    logits: Tensor  # (B, K) of being present
    center: Tensor  # (B, K, 2)
    inverse: Tensor  # (B, K, 2, 2)
    color: Tensor  # (B, K, 3, 4)
    appearance: Tensor  # (B, K)
    code: Tensor  # (B, WIDTH) the global query
    background: Tensor  # (B, 3)

    def elements(self, side: float, shared: bool) -> Elements:
        """Crop after crop, in pixels. With `shared` they all show prototype 0, or else their own crop's."""
        crops, queries = self.logits.shape
        prototype = torch.arange(crops, device=self.logits.device).repeat_interleave(queries) * (not shared)
        parts = self.center * side, self.inverse / side, self.color, self.appearance, self.logits.sigmoid()
        return Elements(prototype, *(part.flatten(0, 1) for part in parts))


class _Attention(nn.Module):
    """Attention that starts out local, and also reports in which direction it looked."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.query, self.pair = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 2 * WIDTH)
        self.log_focus = nn.Parameter(torch.linspace(2, 5, _HEADS))
        self.out = nn.Linear(WIDTH + 2 * _HEADS, WIDTH)

    def forward(self, queries: Tensor, sources: Tensor | None, offsets: Tensor) -> Tensor:
        normed = self.norm(queries)
        parts = self.query(normed), *self.pair(normed if sources is None else sources).chunk(2, 2)
        query, key, value = (part.unflatten(2, (_HEADS, -1)).transpose(1, 2) for part in parts)
        nearness = self.log_focus.exp()[:, None, None] * offsets.square().sum(2)
        weights = (query @ key.mT * query.shape[3] ** -0.5 - nearness).softmax(3)
        direction = 10 * torch.einsum("bhqs,qsd->bhqd", weights, offsets)
        return queries + self.out(torch.cat([weights @ value, direction], 3).transpose(1, 2).flatten(2))


def _mlp(before: int, after: int, hidden: int = WIDTH, gain: float = 1.0) -> nn.Sequential:
    last = nn.Linear(hidden, after)
    with torch.no_grad():
        last.weight.mul_(gain)
        last.get_parameter("bias").zero_()
    return nn.Sequential(nn.LayerNorm(before), nn.Linear(before, hidden), nn.GELU(), last)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cross, self.among, self.mlp = _Attention(), _Attention(), _mlp(WIDTH, WIDTH, 2 * WIDTH)

    def forward(self, queries: Tensor, tokens: Tensor, to_tokens: Tensor, to_queries: Tensor) -> Tensor:
        queries = self.among(self.cross(queries, tokens, to_tokens), None, to_queries)
        return queries + self.mlp(queries)


class Generator(nn.Module):
    """From the global code and an appearance value to 64x64 RGBA."""

    def __init__(self) -> None:
        super().__init__()
        self.code, self.appearance = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 96)), nn.Linear(1, 96)
        self.seed = nn.Linear(96, 32 * 8 * 8)
        self.stages = nn.ModuleList(
            nn.Conv2d(before, after, 3, padding=1) for before, after in ((32, 32), (32, 24), (24, 16))
        )

    def forward(self, code: Tensor, knots: int) -> Tensor:
        """(B, knots, 4, 64, 64), at evenly spaced appearance values. A single knot is the middle one."""
        reach = min(knots - 1, 1)
        along = torch.linspace(_NEUTRAL - reach, _NEUTRAL + reach, knots, device=code.device)[:, None]
        hidden = F.gelu(self.code(code)[:, None] + self.appearance(along)).flatten(0, 1)
        maps = self.seed(hidden).unflatten(1, (8, 8, 32)).permute(0, 3, 1, 2)
        for stage in self.stages[:-1]:
            maps = F.gelu(stage(F.interpolate(maps, scale_factor=2, mode="bilinear")))
        color, alpha = (3 * F.pixel_shuffle(self.stages[-1](maps), 2)).split(3, 1)
        # Untrained, it draws a disc.
        axis = torch.linspace(-1, 1, SIDE, device=code.device)
        disc = 12 * (0.8 - torch.hypot(axis[:, None], axis))
        # The corners stay clear, or elements learn to lay square shadows on the background.
        window = (8 * (1 - (axis[:, None].abs() ** 3 + axis.abs() ** 3) ** (1 / 3))).clamp(0, 1)
        rgba = F.pad(torch.cat([color.sigmoid(), (2 * alpha + disc).sigmoid() * window], 1), (1,) * 4, mode="replicate")
        # Small elements never show the pixel shuffle's checkerboard, so no loss would remove it.
        return F.avg_pool2d(F.avg_pool2d(rgba, 2, 1), 2, 1).unflatten(0, (len(code), knots))


def _grid(side: int) -> Tensor:
    return torch.cartesian_prod(*[(torch.arange(side) + 0.5) / side] * 2).flip(1)


class Decoder(nn.Module):
    anchors: Tensor
    to_tokens: Tensor
    to_queries: Tensor

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config, self.vit = config, frozen_vit(config.backbone, (config.block,))
        self.project, self.background = nn.Linear(self.vit.width + 3, WIDTH), _mlp(self.vit.width + 3, 3, gain=0.1)
        self.queries = nn.Parameter(0.1 * torch.randn(config.queries + 1, WIDTH))
        self.blocks = nn.ModuleList(_Block() for _ in range(config.blocks))
        self.selection, self.spatial, self.color, self.appearance = (
            _mlp(WIDTH, size, gain=0.1) for size in (1, 5, 12, 1)
        )
        self.generator = Generator()
        # Each instance query is at home at one point of a grid. The last query, the global one, is near everything.
        grid = _grid(math.ceil(math.sqrt(config.queries)))
        anchors = grid[(grid - 0.5).norm(dim=1).argsort(stable=True)[: config.queries].sort().values]
        to_tokens = F.pad(_grid(config.input_size // TOKEN) - anchors[:, None], (0, 0, 0, 0, 0, 1))
        to_queries = F.pad(anchors - anchors[:, None], (0, 0, 0, 1, 0, 1))
        for name, tensor in (("anchors", anchors), ("to_tokens", to_tokens), ("to_queries", to_queries)):
            self.register_buffer(name, tensor, persistent=False)

    def features(self, crops: Tensor) -> Tensor:
        """(B, tokens, C) float16 from (B, S, S, 3) uint8: each patch's frozen features and its mean colour."""
        pixels = normalize(crops)
        tokens = self.vit(pixels)[0].flatten(2).mT.float()
        return torch.cat(
            [F.layer_norm(tokens, tokens.shape[2:]), 4 * F.avg_pool2d(pixels, TOKEN).flatten(2).mT], 2
        ).half()

    def forward(self, features: Tensor) -> Prediction:
        features = features.float()
        tokens = self.project(features)
        queries = self.queries + (-200 * self.to_tokens.square().sum(2)).softmax(1) @ tokens
        for block in self.blocks:
            queries = block(queries, tokens, self.to_tokens, self.to_queries)
        instances, pooled = queries[:, :-1], features.mean(1)
        shift, log_zoom, stretch, angle = self.spatial(instances).split([2, 1, 1, 1], 2)
        # The inverse transform is predicted directly, as the paper finds that more stable.
        zoom = 6.5 * (1.2 * log_zoom.tanh() + 0.6 * stretch.tanh() * stretch.new_tensor([1, -1])).exp()
        return Prediction(
            logits=3 * self.selection(instances)[..., 0] - 1,
            center=self.anchors + 0.2 * shift.tanh(),
            inverse=zoom[..., None] * rotation(2 * angle[..., 0]),
            color=torch.eye(3, 4, device=features.device) + 0.3 * self.color(instances).unflatten(2, (3, 4)),
            appearance=(3 * self.appearance(instances)[..., 0]).sigmoid(),
            code=queries[:, -1],
            background=(self.background(pooled) + 0.25 * pooled[:, -3:]).sigmoid(),
        )


def load_decoder(weights: str | Path | None = None) -> Decoder:
    """A fresh copy, since fitting trains it."""
    path = checkpoints.locate(weights, "decoder")
    tensors, header = checkpoints.load(path, "decoder")
    model = Decoder(msgspec.convert(header["config"], DecoderConfig))
    checkpoints.restore(model, tensors, path)
    return model
