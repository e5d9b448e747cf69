"""The paper's network: queries read frozen features, heads make elements of them, and one more draws the prototype.

Attribute names are the keys of stored weights, and the numbers in `forward` are those that they were trained with.
"""

import math
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from training.common.geometry import rotation, square_grid
from training.config import DecoderConfig
from training.networks import checkpoints
from training.networks.backbones import TOKEN, frozen_vit, normalize

WIDTH = 64  # of a query
_HEADS = 4
_NEUTRAL = -1  # the prototype network's input at the middle appearance; stored weights were trained at this value
_HEAD_GAIN = 0.1  # small first weights, so that each element starts near its anchor and in the prototype's colours
_MOST_SHIFT = 0.2  # from the anchor, in crop sides: farther lets queries crowd on one object, nearer leaves gaps
_USUAL_ZOOM = 6.5  # an untrained element's frame reaches 1 / 6.5 of the crop's side from its centre


class Prediction(NamedTuple):
    """For B crops and K queries. Lengths are fractions of the crop's side; `Elements` explains the shared fields."""

    logits: Tensor  # (B, K) of being present
    center: Tensor  # (B, K, 2)
    inverse: Tensor  # (B, K, 2, 2)
    color: Tensor  # (B, K, 3, 4)
    appearance: Tensor  # (B, K)
    code: Tensor  # (B, WIDTH) the global query, from which the prototype is drawn
    background: Tensor  # (B, 3) RGB in 0-1


class _Attention(nn.Module):
    """Attention that starts out local, and also reports in which direction it looked."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.query = nn.Linear(WIDTH, WIDTH)
        self.pair = nn.Linear(WIDTH, 2 * WIDTH)  # keys and values
        self.log_focus = nn.Parameter(torch.linspace(2, 5, _HEADS))  # the heads look from far to near
        self.out = nn.Linear(WIDTH + 2 * _HEADS, WIDTH)

    def forward(self, queries: Tensor, sources: Tensor | None, offsets: Tensor) -> Tensor:
        """(B, Q, WIDTH) queries read (B, S, WIDTH) sources, or each other, which lie at (Q, S, 2) offsets from them."""
        normed = self.norm(queries)
        query = _split_heads(self.query(normed))
        key, value = map(_split_heads, self.pair(normed if sources is None else sources).chunk(2, 2))
        distance_penalty = self.log_focus.exp()[:, None, None] * offsets.square().sum(2)
        weights = (query @ key.mT * query.shape[3] ** -0.5 - distance_penalty).softmax(3)
        direction = 10 * torch.einsum("bhqs,qsd->bhqd", weights, offsets)  # scaled to about the values' size
        read = torch.cat([weights @ value, direction], 3)
        return queries + self.out(read.transpose(1, 2).flatten(2))


def _split_heads(tokens: Tensor) -> Tensor:
    """(B, N, WIDTH) to (B, heads, N, WIDTH / heads)."""
    return tokens.unflatten(2, (_HEADS, -1)).transpose(1, 2)


def _mlp(before: int, after: int, hidden: int = WIDTH, gain: float = 1.0) -> nn.Sequential:
    last = nn.Linear(hidden, after)
    with torch.no_grad():
        last.weight.mul_(gain)
        last.get_parameter("bias").zero_()
    return nn.Sequential(nn.LayerNorm(before), nn.Linear(before, hidden), nn.GELU(), last)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cross = _Attention()
        self.among = _Attention()
        self.mlp = _mlp(WIDTH, WIDTH, 2 * WIDTH)

    def forward(self, queries: Tensor, tokens: Tensor, to_tokens: Tensor, to_queries: Tensor) -> Tensor:
        queries = self.cross(queries, tokens, to_tokens)
        queries = self.among(queries, None, to_queries)
        return queries + self.mlp(queries)


class PrototypeNetwork(nn.Module):
    """From the global code and an appearance value to 64x64 RGBA. The paper calls it the generator."""

    def __init__(self) -> None:
        super().__init__()
        self.code = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 96))
        self.appearance = nn.Linear(1, 96)
        self.seed = nn.Linear(96, 32 * 8 * 8)
        self.stages = nn.ModuleList(
            nn.Conv2d(before, after, 3, padding=1) for before, after in ((32, 32), (32, 24), (24, 16))
        )

    def forward(self, code: Tensor, knots: int) -> Tensor:
        """(B, knots, 4, 64, 64) in 0-1 from (B, WIDTH), at evenly spaced appearances. One knot is the middle one."""
        spread = 1 if knots > 1 else 0
        appearances = torch.linspace(_NEUTRAL - spread, _NEUTRAL + spread, knots, device=code.device)[:, None]
        hidden = F.gelu(self.code(code)[:, None] + self.appearance(appearances)).flatten(0, 1)
        maps = self.seed(hidden).unflatten(1, (8, 8, 32)).permute(0, 3, 1, 2)
        for stage in self.stages[:-1]:
            maps = F.gelu(stage(F.interpolate(maps, scale_factor=2, mode="bilinear")))
        logits = 3 * F.pixel_shuffle(self.stages[-1](maps), 2)
        color, alpha = logits.split(3, 1)

        x = torch.linspace(-1, 1, logits.shape[3], device=code.device)
        y = x[:, None]
        disc = 12 * (0.8 - torch.hypot(y, x))  # what it draws untrained
        # The corners stay clear, or elements learn to lay square shadows on the background.
        rounded_square = (y.abs() ** 3 + x.abs() ** 3) ** (1 / 3)
        window = (8 * (1 - rounded_square)).clamp(0, 1)
        rgba = torch.cat([color.sigmoid(), (2 * alpha + disc).sigmoid() * window], 1)

        # Small elements never show the pixel shuffle's checkerboard, so no loss would remove it: blur it away.
        padded = F.pad(rgba, (1, 1, 1, 1), mode="replicate")
        blurred = F.avg_pool2d(F.avg_pool2d(padded, 2, 1), 2, 1)
        return blurred.unflatten(0, (len(code), knots))


def _cell_centers(side: int) -> Tensor:
    """(side * side, 2) x, y in 0-1."""
    return square_grid((torch.arange(side) + 0.5) / side)


def _anchors(count: int) -> Tensor:
    """(count, 2) x, y in 0-1: the smallest square grid that is large enough, less the points nearest its corners."""
    grid = _cell_centers(math.ceil(math.sqrt(count)))
    from_middle = (grid - 0.5).norm(dim=1).argsort(stable=True)
    return grid[from_middle[:count].sort().values]


class Decoder(nn.Module):
    anchors: Tensor  # (K, 2) where each instance query is at home
    to_tokens: Tensor  # (K + 1, tokens, 2) offsets from each query to each patch
    to_queries: Tensor  # (K + 1, K + 1, 2) and to each other query

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config = config
        self.vit = frozen_vit(config.backbone, (config.block,))
        channels = self.vit.width + 3
        self.project = nn.Linear(channels, WIDTH)
        self.background = _mlp(channels, 3, gain=_HEAD_GAIN)
        self.queries = nn.Parameter(0.1 * torch.randn(config.queries + 1, WIDTH))
        self.blocks = nn.ModuleList(_Block() for _ in range(config.blocks))
        self.selection = _mlp(WIDTH, 1, gain=_HEAD_GAIN)
        self.spatial = _mlp(WIDTH, 5, gain=_HEAD_GAIN)
        self.color = _mlp(WIDTH, 3 * 4, gain=_HEAD_GAIN)
        self.appearance = _mlp(WIDTH, 1, gain=_HEAD_GAIN)
        self.generator = PrototypeNetwork()

        # The last query is the global one. Its offsets are zero, so that it is near everything.
        anchors = _anchors(config.queries)
        patches = _cell_centers(config.input_size // TOKEN)
        to_tokens = torch.zeros(config.queries + 1, len(patches), 2)
        to_tokens[:-1] = patches - anchors[:, None]
        to_queries = torch.zeros(config.queries + 1, config.queries + 1, 2)
        to_queries[:-1, :-1] = anchors - anchors[:, None]
        self.register_buffer("anchors", anchors, persistent=False)
        self.register_buffer("to_tokens", to_tokens, persistent=False)
        self.register_buffer("to_queries", to_queries, persistent=False)

    def features(self, crops: Tensor) -> Tensor:
        """(B, tokens, C) float16 from (B, S, S, 3) uint8: each patch's frozen features, then its mean colour."""
        pixels = normalize(crops)
        tokens = self.vit(pixels)[0].flatten(2).mT.float()
        colors = F.avg_pool2d(pixels, TOKEN).flatten(2).mT
        # Three colours would be lost among hundreds of features, so they are made larger.
        return torch.cat([F.layer_norm(tokens, tokens.shape[2:]), 4 * colors], 2).half()

    def forward(self, features: Tensor) -> Prediction:
        features = features.float()
        tokens = self.project(features)
        # Each query starts from the patches within about a twentieth of the crop's side of its anchor.
        nearby = (-200 * self.to_tokens.square().sum(2)).softmax(1)
        queries = self.queries + nearby @ tokens
        for block in self.blocks:
            queries = block(queries, tokens, self.to_tokens, self.to_queries)

        instances, pooled = queries[:, :-1], features.mean(1)
        shift, size, stretch, angle = self.spatial(instances).split([2, 1, 1, 1], 2)
        # The inverse transform is predicted directly, as the paper finds that more stable.
        log_zoom = 1.2 * size.tanh() + 0.6 * stretch.tanh() * stretch.new_tensor([1, -1])
        zoom = _USUAL_ZOOM * log_zoom.exp()
        return Prediction(
            logits=3 * self.selection(instances)[..., 0] - 1,
            center=self.anchors + _MOST_SHIFT * shift.tanh(),
            inverse=zoom[..., None] * rotation(2 * angle[..., 0]),
            color=torch.eye(3, 4, device=features.device) + 0.3 * self.color(instances).unflatten(2, (3, 4)),
            appearance=(3 * self.appearance(instances)[..., 0]).sigmoid(),
            code=queries[:, -1],
            background=(self.background(pooled) + 0.25 * pooled[:, -3:]).sigmoid(),  # from the crop's mean colour
        )


def load_decoder(weights: str | Path | None = None) -> Decoder:
    """A fresh copy, since fitting trains it."""
    path = checkpoints.locate(weights, "decoder")
    tensors, header = checkpoints.load(path, "decoder")
    model = Decoder(checkpoints.stored_config(path, header, DecoderConfig))
    checkpoints.restore(model, tensors, path)
    return model
