"""The contact sheet on which a user checks the cut-outs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from synthgen.common.drawing import sheet, shrink_to

_SIDE, _CAPTION, _COLUMNS = 256, 36, 6  # pixels, pixels, tiles
_ON_A_PAGE = 120
_CHECKS = (150, 190, 215), (175, 210, 230)  # a tint that few tables have, so that left-over ground stands out


class Entry(NamedTuple):
    name: str
    doubt: str
    thumbnail: np.ndarray  # (h, w, 4) uint8


def thumbnail(rgba: np.ndarray) -> np.ndarray:
    picture = Image.fromarray(shrink_to(rgba, _SIDE))
    zoom = (_SIDE - _CAPTION - 8) / max(picture.size)
    return np.asarray(picture.resize([max(round(side * zoom), 1) for side in picture.size]))


def pages(entries: list[Entry]) -> Iterator[np.ndarray]:
    """RGB sheets of all the cut-outs, the doubtful ones first."""
    ordered = sorted(entries, key=lambda entry: not entry.doubt)
    for first in range(0, len(ordered), _ON_A_PAGE):
        yield sheet([_tile(entry) for entry in ordered[first : first + _ON_A_PAGE]], _COLUMNS, _SIDE)


def _tile(entry: Entry) -> np.ndarray:
    squares = (np.indices((_SIDE, _SIDE)) // 16).sum(0) % 2
    tile, cutout = Image.fromarray(np.array(_CHECKS, np.uint8)[squares]), Image.fromarray(entry.thumbnail)
    top = _SIDE - _CAPTION
    tile.paste(cutout, ((_SIDE - cutout.width) // 2, (top - cutout.height) // 2), cutout)
    draw = ImageDraw.Draw(tile)
    draw.rectangle((0, top, _SIDE, _SIDE), "#b3261e" if entry.doubt else "#333333")
    draw.text((4, top + 2), f"{entry.name[-38:]}\n{entry.doubt}", "white", ImageFont.load_default(13), spacing=2)
    return np.asarray(tile)
