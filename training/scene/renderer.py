"""Differentiable layered rendering whose cost is the area that elements cover, not their number times the image.

The picture is cut into 4x4 tiles. A fragment is one element on one tile. Tiles are sorted by how many fragments they
have, so each layer of depth is a prefix of the tiles and compositing needs no scatter.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from training.scene.elements import Elements

TILE = 4


class Raster:
    """Which elements touch which tiles. It serves for as long as they move by less than their transparent margin.

    A batch is several canvases of one size; `canvas` says which of them each element is on.
    """

    def __init__(
        self, elements: Elements, height: int, width: int, canvas: Tensor | None = None, canvases: int = 1
    ) -> None:
        self.shape, self._grid = (canvases, height, width), (math.ceil(height / TILE), math.ceil(width / TILE))
        rows, columns = self._grid
        center, inverse, reach = (
            part.detach().cpu().numpy() for part in (elements.center, elements.inverse, elements.reach)
        )
        low, high = (
            rounded((center + sign * reach) / TILE).clip(0, (columns, rows)).astype(int)
            for rounded, sign in ((np.floor, -1), (np.ceil, 1))
        )
        spans = high - low
        counts = spans.prod(1)
        element = np.repeat(np.arange(len(center)), counts)
        row, column = np.divmod(np.arange(len(element)) - (counts.cumsum() - counts)[element], spans[element, 0])
        place = low[element] + np.column_stack([column, row])
        local = np.einsum("fij,fj->fi", inverse[element], (place + 0.5) * TILE - center[element])
        touching = (np.abs(local) < 1 + (np.abs(inverse).sum(2) * (TILE / 2))[element]).all(1)
        element, place = element[touching], place[touching]
        tile = place[:, 1] * columns + place[:, 0]
        if canvas is not None:
            tile += canvas.cpu().numpy()[element] * rows * columns

        depth = np.bincount(tile, minlength=canvases * rows * columns)
        by_depth = np.argsort(-depth, kind="stable")
        slot = np.argsort(by_depth)
        top_down = np.lexsort((-element, tile))
        layer = np.arange(len(tile)) - (depth.cumsum() - depth)[tile[top_down]]
        order = top_down[np.lexsort((slot[tile[top_down]], layer))]
        self.layers: list[int] = np.bincount(layer).tolist()  # fragments in each, the topmost first
        self.element, self.slot, self._by_depth, self._slots, corner = (
            torch.as_tensor(array, device=elements.center.device)
            for array in (element[order], slot[tile[order]], by_depth, slot, place[order] * TILE + 0.5)
        )
        self._corner = corner.float()

    def to_tiles(self, pictures: Tensor) -> Tensor:
        """(B, C, H, W) to (C, tiles, 16), in the order that fragments refer to by `slot`."""
        (rows, columns), (_, height, width) = self._grid, self.shape
        padded = F.pad(pictures, (0, columns * TILE - width, 0, rows * TILE - height))
        tiled = padded.reshape(len(pictures), -1, rows, TILE, columns, TILE).permute(1, 0, 2, 4, 3, 5)
        return tiled.reshape(pictures.shape[1], -1, TILE**2).index_select(1, self._by_depth)

    def from_tiles(self, tiles: Tensor) -> Tensor:
        (rows, columns), (canvases, height, width) = self._grid, self.shape
        tiled = tiles.index_select(1, self._slots).reshape(len(tiles), canvases, rows, columns, TILE, TILE)
        return tiled.permute(1, 0, 2, 4, 3, 5).reshape(canvases, len(tiles), rows * TILE, -1)[..., :height, :width]

    def fragments(self, prototypes: list[Tensor], elements: Elements) -> tuple[Tensor, Tensor]:
        """Colour (3, F, 16) and opacity (F, 16). A prototype is (knots, 4, S, S) RGBA, with at least two knots."""
        knots = torch.cat(prototypes)
        side = knots.shape[3]
        padded = torch.cat([F.pad(knots[:, :3], (1,) * 4, mode="replicate"), F.pad(knots[:, 3:], (1,) * 4)], 1)
        # One tall atlas of every knot but the last, and a second of every knot but the first.
        atlas = torch.stack([padded[:-1], padded[1:]]).transpose(1, 2).flatten(2, 3)
        counts = torch.tensor([len(prototype) for prototype in prototypes], device=knots.device)
        steps, first = (counts - 1)[elements.prototype], (counts.cumsum(0) - counts)[elements.prototype]
        along = elements.appearance * steps
        knot = torch.minimum(along.detach().floor().clamp(min=0), steps - 1)
        columns = elements.center, elements.inverse, elements.color, along - knot, elements.presence, first + knot
        table = torch.column_stack([column.flatten(1) if column.ndim > 1 else column for column in columns])
        center, inverse, color, blend, presence, row = table.index_select(0, self.element).split([2, 4, 12, 1, 1, 1], 1)

        within = torch.arange(TILE**2, device=knots.device)
        basis = torch.stack([within % TILE, within // TILE, torch.ones_like(within)]).float()
        inverse = inverse.view(-1, 2, 2) * (side / (side + 2))
        origin = (inverse * (self._corner - center)[:, None]).sum(2, keepdim=True)
        u, v = (torch.cat([inverse, origin], 2).transpose(0, 1) @ basis).clamp(-1 + 1 / (side + 2), 1 - 1 / (side + 2))
        grid = torch.stack([u, (v + 2 * row + 1) / (len(knots) - 1) - 1], 2)
        lower, upper = F.grid_sample(atlas, grid.expand(2, -1, -1, -1), align_corners=False)
        red, green, blue, alpha = torch.lerp(lower, upper, blend)
        mix = color.T.reshape(3, 4, -1, 1).unbind(1)
        return mix[3].addcmul(mix[0], red).addcmul(mix[1], green).addcmul(mix[2], blue), alpha * presence

    def composite(self, values: Tensor, alpha: Tensor, background: Tensor) -> Tensor:
        """Fragments' (C, F, 16) values over (C, tiles, 16)."""
        picture = background[:, :0]
        if self.layers:
            fresh = np.diff([0, *reversed(self.layers), background.shape[1]]).tolist()
            *unders, bare = background.split(fresh, 1)
            deepest_first = zip(unders, values.split(self.layers, 1)[::-1], alpha.split(self.layers)[::-1], strict=True)
            for under, value, opacity in deepest_first:
                picture = torch.lerp(torch.cat([picture, under], 1), value, opacity)
            background = bare
        return torch.cat([picture, background], 1)

    def render(
        self,
        prototypes: list[Tensor],
        elements: Elements,
        background: Tensor,
        tags: Tensor | None = None,
        clip: bool = False,
    ) -> Tensor:
        """The elements over (B, C, H, W). Channels past the third composite the elements' (N, C - 3) `tags`.

        With `clip`, each element's colours are held to 0-1 before it is blended.
        """
        if not self.layers:
            return background
        values, alpha = self.fragments(prototypes, elements)
        values = values.clamp(0, 1) if clip else values
        if tags is not None:
            values = torch.cat([values, tags[self.element].T[..., None].expand(-1, -1, TILE**2)])
        return self.from_tiles(self.composite(values, alpha, self.to_tiles(background)))

    def labels(self, prototypes: list[Tensor], elements: Elements) -> Tensor:
        """(B, H, W): 1 + the index of the topmost element whose opacity passes a half, or 0."""
        empty = elements.center.new_zeros(1, len(self._slots), TILE**2)
        if self.layers:
            solid = (self.fragments(prototypes, elements)[1] > 0.5).float()
            empty = self.composite((self.element + 1.0)[None, :, None].expand(1, -1, TILE**2), solid, empty)
        return self.from_tiles(empty)[:, 0].round().int()
