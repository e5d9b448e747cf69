"""The real pixels that one split may draw on: cut-outs, and photos for backgrounds and surfaces."""

import importlib.util
import zlib
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from synthgen.common import draws
from synthgen.common.drawing import shrink_to
from synthgen.common.errors import InputError, Keyword
from synthgen.common.reading import read_rgb
from synthgen.sources import cut_folder
from synthgen.sources.catalog import Catalog, Record, Summary, is_open, open_catalog
from synthgen.sources.cutouts import load_cutout
from synthgen.sources.settings import Cutouts


class Credit(NamedTuple):
    source: str
    license: str


PROCEDURAL_CREDIT = Credit("procedural", "CC0-1.0")
BANK_CREDIT = Credit("built-in bank", "CC0-1.0")

# Public-domain and CC0 photos inside scikit-image. Its coins are left out: models are evaluated on them.
_BUNDLED = ("astronaut.png", "brick.png", "camera.png", "chelsea.png", "coffee.png", "grass.png", "rocket.jpg")
_SWATCHES = 96  # photos to paint on objects; more add variety, and time spent decoding
_SMALL_SIDE = 192  # pixels: enough for a swatch or a blurred background
_CACHE_PIXELS = 24_000_000  # decoded and kept by each worker; more saves decoding, and costs memory

# Source images take turns: of every 20, these go to each split. Any other split name gets one of the last two.
_ROUND = 20
_TURNS = {"train": [*range(7), *range(9, 16)], "val": [7, 16], "validation": [7, 16], "test": [8, 17]}
_FEWEST_TO_SPLIT = 10
_LEAST_USUAL_SCALE, _LARGEST_SCALE = 0.08, 0.45  # of objects at their true sizes, over the sample's side


@dataclass(frozen=True)
class Folders:
    coco: Path | None = None
    objects: Path | tuple[Path, ...] | None = None
    backgrounds: Path | None = None

    def roots(self) -> list[tuple[str, Path]]:
        """Each folder once, after its role: "coco", "objects" or "backgrounds"."""
        objects = self.objects if isinstance(self.objects, tuple) else (self.objects,)
        given = [("coco", self.coco), *(("objects", root) for root in objects), ("backgrounds", self.backgrounds)]
        return [(role, root) for role, root in dict.fromkeys(given) if root]


class _Pool:
    """The rows of several catalogs that belong to one split, as one sequence."""

    def __init__(self, shares: list[tuple[Catalog, np.ndarray]]) -> None:
        self.shares = shares

    def __len__(self) -> int:
        return sum(len(rows) for _, rows in self.shares)

    def locate(self, index: int) -> tuple[Catalog, np.ndarray, int]:
        """The catalog that holds item `index`, its rows, and the index of the first of them."""
        first = 0
        for catalog, rows in self.shares:
            if index < first + len(rows):
                return catalog, rows, first
            first += len(rows)
        raise IndexError(index)

    def __getitem__(self, index: int) -> Record:
        catalog, rows, first = self.locate(index)
        return catalog[rows[index - first]]


class Sources:
    """`size` is the side of the samples in pixels, which bounds how large cut-outs and photos are kept."""

    def __init__(self, folders: Folders, settings: Cutouts, split: str, size: int) -> None:
        if settings.images and folders.objects and not folders.coco:
            raise InputError("cutouts.images: chooses among COCO images, and needs ", Keyword("coco"))
        catalogs = [open_catalog(role, root, settings) for role, root in folders.roots()]
        self.summaries: list[Summary] = [catalog.summary for catalog in catalogs]
        self.digests = tuple(summary.digest for summary in self.summaries)
        self.turns: dict[str, list[int]] = {}  # by catalog digest; two splits share cut-outs if these meet
        cutouts, photos = [], []
        for catalog in catalogs:
            role = catalog.summary.kind
            turns, ranks = _turns(split, catalog.images, settings.holdout), catalog.rows["image_rank"]
            if catalog.is_cut and settings.holdout:
                turns = _TURNS.get(split, _TURNS["test"])
            mine = np.isin(ranks % _ROUND, turns) | (ranks == cut_folder.SHARED)
            is_cutout = catalog.rows["category"] >= 0
            if role != "backgrounds":
                self.turns[catalog.summary.digest] = turns
                cutouts.append((catalog, np.flatnonzero(mine & is_cutout)))
            if role == "backgrounds" or not folders.backgrounds:
                photos.append((catalog, np.flatnonzero(mine & ~is_cutout)))
        self._cutouts, self._photos = _Pool(cutouts), _Pool(photos)
        self.cutout_count, self.photo_count = len(self._cutouts), len(self._photos) or len(_BUNDLED)
        # Users' photos are shown in their true colours. Data sets are taken as stored, as all their loaders do.
        self._has_own_photos = bool((folders.backgrounds or not folders.coco) and len(self._photos))
        # Surfaces are not credited object by object, so they come only from photos that anyone may reuse.
        first_photos = range(min(len(self._photos), 4 * _SWATCHES))
        reusable = [self._photos[index].path for index in first_photos if is_open(self._photos[index].license)]
        self._swatches = [*map(Path, reusable[:_SWATCHES]), *map(_bundled, _BUNDLED)]
        self._longest_cutout = min(max(size // 2, 64), 1024)
        self.cutout = lru_cache(1024)(self._cutouts.__getitem__)
        self.cutout_pixels = lru_cache(2 * _CACHE_PIXELS // self._longest_cutout**2)(self._load_cutout)
        self._small = lru_cache(512)(partial(_load_photo, longest=_SMALL_SIDE))
        self._large = lru_cache(max(_CACHE_PIXELS // (2 * size) ** 2, 1))(partial(_load_photo, longest=2 * size))

    def all_cutouts(self) -> list[Record]:
        """Those of every split."""
        catalogs = [catalog for catalog, _ in self._cutouts.shares]
        return [catalog[row] for catalog in catalogs for row in np.flatnonzero(catalog.rows["category"] >= 0).tolist()]

    @cached_property
    def categories(self) -> list[list[int]]:
        """The cut-outs of each category. Categories of one name in several folders are one."""
        members = defaultdict(list)
        for index in range(self.cutout_count):
            members[self._cutouts[index].category].append(index)
        return list(members.values())

    @cached_property
    def field_of_view(self) -> float:
        """The length, in the cut-outs' own pixels, that a sample's side stands for. It is the same for all splits.

        That is the longer side of their photos, unless objects would then be too small to see or too large to mix.
        """
        records = self.all_cutouts()
        lengths = [max(record.width, record.height) for record in records]
        photo = max(max(record.frame) for record in records)
        return float(max(min(photo, np.median(lengths) / _LEAST_USUAL_SCALE), max(lengths) / _LARGEST_SCALE))

    def draw_cutouts(self, rng: draws.Rng, count: int) -> tuple[int, ...]:
        """A random cut-out, then up to `count - 1` others of its category."""
        index = draws.integer(rng, (0, self.cutout_count - 1))
        if count == 1:
            return (index,)
        catalog, rows, first = self._cutouts.locate(index)
        categories = catalog.rows["category"][rows]
        alike = np.flatnonzero(categories == categories[index - first]) + first
        return tuple(dict.fromkeys([index, *rng.choice(alike, count - 1).tolist()]))

    def photo(self, index: int, small: bool) -> np.ndarray:
        """(H, W, 3) uint8, at most twice the samples' size, or `_SMALL_SIDE` if `small`."""
        path = Path(self._photos[index].path) if len(self._photos) else _bundled(_BUNDLED[index])
        load = self._small if small else self._large
        return load(path, self._has_own_photos)

    def photo_credit(self, index: int) -> Credit:
        if len(self._photos):
            return Credit(self._photos[index].source, self._photos[index].license)
        return Credit(f"scikit-image {_BUNDLED[index]}", "CC0-1.0")

    def swatch(self, rng: draws.Rng) -> np.ndarray:
        """A small photo to paint on an object."""
        return self._small(self._swatches[draws.integer(rng, (0, len(self._swatches) - 1))], False)

    def _load_cutout(self, index: int) -> np.ndarray:
        return load_cutout(self.cutout(index), self._longest_cutout)


def _load_photo(path: Path, use_profile: bool, longest: int) -> np.ndarray:
    return shrink_to(read_rgb(path, use_profile=use_profile), longest)


def _turns(split: str, images: int, holdout: bool) -> list[int]:
    """The places in each round of source images that go to `split`: all of them, if there are too few to divide."""
    turns = _TURNS.get(split, [18 + zlib.crc32(split.encode()) % 2])
    can_divide = images >= _FEWEST_TO_SPLIT and images > turns[0]
    return turns if holdout and can_divide else list(range(_ROUND))


def _bundled(name: str) -> Path:
    spec = importlib.util.find_spec("skimage")  # located, not imported, which would slow every worker's start
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent / "data" / name
