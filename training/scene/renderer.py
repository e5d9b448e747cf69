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

TILE = 4  # pixels; larger tiles have less bookkeeping, and more pixels that their element misses


class Raster:
    """Which elements touch which tiles. It serves for as long as they move by less than their transparent margin.

    A batch is several canvases of one size; the (N,) `canvas` says which of them each element is on.
    """

    shape: tuple[int, int, int]  # canvases, height, width
    layers: list[int]  # the number of fragments in each, the topmost first; the F fragments lie in this order
    element: Tensor  # (F,) each fragment's element
    slot: Tensor  # (F,) each fragment's tile, in the order of `to_tiles`

    def __init__(
        self, elements: Elements, height: int, width: int, canvas: Tensor | None = None, canvases: int = 1
    ) -> None:
        rows, columns = math.ceil(height / TILE), math.ceil(width / TILE)
        self.shape, self._grid = (canvases, height, width), (rows, columns)
        element, place = _touched_tiles(elements.detached(), columns, rows)
        tile = place[:, 1] * columns + place[:, 0]
        if canvas is not None:
            tile += canvas.cpu().numpy()[element] * rows * columns

        depth = np.bincount(tile, minlength=canvases * rows * columns)
        tile_of_slot = np.argsort(-depth, kind="stable")
        slot_of_tile = np.argsort(tile_of_slot)
        top_down = np.lexsort((-element, tile))  # tile after tile, and in each the front element first
        layer = _count_within_runs(depth)
        order = top_down[np.lexsort((slot_of_tile[tile[top_down]], layer))]

        device = elements.center.device
        self.layers = np.bincount(layer).tolist()
        self.element = torch.as_tensor(element[order], device=device)
        self.slot = torch.as_tensor(slot_of_tile[tile[order]], device=device)
        self._tile_of_slot = torch.as_tensor(tile_of_slot, device=device)
        self._slot_of_tile = torch.as_tensor(slot_of_tile, device=device)
        first_pixel = (place[order] * TILE + 0.5).astype(np.float32)  # MPS has no float64
        self._first_pixel = torch.as_tensor(first_pixel, device=device)

    def to_tiles(self, pictures: Tensor) -> Tensor:
        """(B, C, H, W) to (C, tiles, 16), in the order that fragments refer to by `slot`. Off the canvas it is 0."""
        rows, columns = self._grid
        canvases, channels, height, width = pictures.shape
        padded = F.pad(pictures, (0, columns * TILE - width, 0, rows * TILE - height))
        tiled = padded.reshape(canvases, channels, rows, TILE, columns, TILE).permute(1, 0, 2, 4, 3, 5)
        return tiled.reshape(channels, -1, TILE**2).index_select(1, self._tile_of_slot)

    def from_tiles(self, tiles: Tensor) -> Tensor:
        """The inverse of `to_tiles`."""
        rows, columns = self._grid
        canvases, height, width = self.shape
        channels = len(tiles)
        tiled = tiles.index_select(1, self._slot_of_tile).reshape(channels, canvases, rows, columns, TILE, TILE)
        padded = tiled.permute(1, 0, 2, 4, 3, 5).reshape(canvases, channels, rows * TILE, columns * TILE)
        return padded[..., :height, :width]

    def under_fragments(self, pictures: Tensor) -> Tensor:
        """(C, F, 16): the pixels of (B, C, H, W) that each fragment lies on."""
        return self.to_tiles(pictures)[:, self.slot]

    def fragments(self, prototypes: list[Tensor], elements: Elements) -> tuple[Tensor, Tensor]:
        """Colour (3, F, 16) and opacity (F, 16). A prototype is (knots, 4, S, S) RGBA, with at least two knots."""
        knots = torch.cat(prototypes)
        atlas = _atlas(knots)
        knot, blend = lower_knots([len(each) for each in prototypes], elements)
        # One lookup in one table, forward and backward, serves for all of the elements' values.
        values = [elements.center, elements.inverse.flatten(1), elements.color.flatten(1), blend, elements.presence]
        table = torch.column_stack([*values, knot]).index_select(0, self.element)
        center, inverse, color, blend, presence, knot = table.split([2, 4, 12, 1, 1, 1], 1)

        u, v = self._places_in_prototype(center, inverse.view(-1, 2, 2), knots.shape[3])
        v_in_atlas = (v + 2 * knot + 1) / (len(knots) - 1) - 1
        grid = torch.stack([u, v_in_atlas], 2)
        lower, upper = F.grid_sample(atlas, grid.expand(2, -1, -1, -1), align_corners=False)
        red, green, blue, alpha = torch.lerp(lower, upper, blend)
        from_red, from_green, from_blue, offset = color.T.reshape(3, 4, -1, 1).unbind(1)
        colors = offset.addcmul(from_red, red).addcmul(from_green, green).addcmul(from_blue, blue)
        return colors, alpha * presence

    def _places_in_prototype(self, center: Tensor, inverse: Tensor, side: int) -> Tensor:
        """(2, F, 16) x and y of each fragment's pixels, from -1 to 1 across a knot of `side` texels and its border."""
        pixel = torch.arange(TILE**2, device=center.device)
        within_tile = torch.stack([pixel % TILE, pixel // TILE, torch.ones_like(pixel)]).float()  # x, y, 1
        inverse = inverse * (side / (side + 2))
        origin = (inverse * (self._first_pixel - center)[:, None]).sum(2, keepdim=True)
        places = torch.cat([inverse, origin], 2).transpose(0, 1) @ within_tile
        limit = 1 - 1 / (side + 2)  # the middle of the border; beyond it lies the atlas's next knot
        return places.clamp(-limit, limit)

    def composite(self, values: Tensor, alpha: Tensor, background: Tensor) -> Tensor:
        """Fragments' (C, F, 16) values, of (F, 16) opacity, over (C, tiles, 16)."""
        if not self.layers:
            return background
        # From the deepest layer up, each covers the tiles of the one below it and some more.
        more_tiles = np.diff([0, *reversed(self.layers), background.shape[1]]).tolist()
        picture = background[:, :0]
        *grounds, bare = background.split(more_tiles, 1)
        deepest_first = zip(grounds, values.split(self.layers, 1)[::-1], alpha.split(self.layers)[::-1], strict=True)
        for ground, value, opacity in deepest_first:
            picture = torch.lerp(torch.cat([picture, ground], 1), value, opacity)
        return torch.cat([picture, bare], 1)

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
        if clip:
            values = values.clamp(0, 1)
        if tags is not None:
            values = torch.cat([values, self._on_fragments(tags)])
        return self.from_tiles(self.composite(values, alpha, self.to_tiles(background)))

    def labels(self, prototypes: list[Tensor], elements: Elements) -> Tensor:
        """(B, H, W): 1 + the index of the topmost element whose opacity passes a half, or 0."""
        tiles = elements.center.new_zeros(1, len(self._slot_of_tile), TILE**2)
        if self.layers:
            _, alpha = self.fragments(prototypes, elements)
            numbers = torch.arange(len(elements), device=alpha.device)[:, None] + 1.0
            tiles = self.composite(self._on_fragments(numbers), (alpha > 0.5).float(), tiles)
        return self.from_tiles(tiles)[:, 0].round().int()

    def _on_fragments(self, values: Tensor) -> Tensor:
        """The elements' (N, C) values at each pixel of their fragments, (C, F, 16)."""
        return values[self.element].T[..., None].expand(-1, -1, TILE**2)


def _count_within_runs(lengths: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... afresh for each run: lengths of 2 and 3 give 0, 1, 0, 1, 2."""
    starts = lengths.cumsum() - lengths
    return np.arange(lengths.sum()) - np.repeat(starts, lengths)


def _touched_tiles(elements: Elements, columns: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Every pair of an element and a tile that its frame touches: (F,) elements, and (F, 2) column and row."""
    center, inverse, reach = elements.center.numpy(), elements.inverse.numpy(), elements.reach.numpy()
    # First all the tiles of each element's upright box,
    low = np.floor((center - reach) / TILE).clip(0, (columns, rows)).astype(int)
    high = np.ceil((center + reach) / TILE).clip(0, (columns, rows)).astype(int)
    box_columns, box_rows = (high - low).T
    counts = box_columns * box_rows
    element = np.repeat(np.arange(len(center)), counts)
    row, column = np.divmod(_count_within_runs(counts), box_columns[element])
    place = low[element] + np.column_stack([column, row])
    # and then only those whose middle is within half a tile of the frame.
    middle = np.einsum("fij,fj->fi", inverse[element], (place + 0.5) * TILE - center[element])
    half_tile = np.abs(inverse).sum(2) * (TILE / 2)
    touching = (np.abs(middle) < 1 + half_tile[element]).all(1)
    return element[touching], place[touching]


def _atlas(knots: Tensor) -> Tensor:
    """Two tall RGBA pictures of (K, 4, S, S) knots: all but the last, and all but the first.

    One place in both gives a knot and the next. Each knot has a transparent border of one texel.
    """
    border = 1, 1, 1, 1
    padded = torch.cat([F.pad(knots[:, :3], border, mode="replicate"), F.pad(knots[:, 3:], border)], 1)
    return torch.stack([padded[:-1], padded[1:]]).transpose(1, 2).flatten(2, 3)


def lower_knots(knot_counts: list[int], elements: Elements) -> tuple[Tensor, Tensor]:
    """(N,) the knot, among those of all prototypes, below each element's appearance; (N,) how far on to the next."""
    counts = torch.tensor(knot_counts, device=elements.prototype.device)
    first = (counts.cumsum(0) - counts)[elements.prototype]
    gaps = (counts - 1)[elements.prototype]
    along = elements.appearance * gaps
    knot = torch.minimum(along.detach().floor().clamp(min=0), gaps - 1)
    return first + knot, along - knot
