"""manifest.json: what a dataset folder holds and how it was made. docs/format.md describes the fields."""

from collections import Counter
from pathlib import Path

import msgspec

from synthgen.common.errors import InputError
from synthgen.common.files import sha256, write_atomic
from synthgen.common.swaps import settle
from synthgen.plan.recipe import Recipe
from synthgen.render.sample import Sample
from synthgen.sources.catalog import Summary

FORMAT_VERSION = 1
RENDERER = 1  # raised whenever the same settings would give other samples, so that no folder mixes the two
NAME = "manifest.json"


class Tally(msgspec.Struct):
    """Sums over samples, from which a card's statistics follow."""

    objects: int = 0
    groups: int = 0
    empty_images: int = 0
    most_objects: int = 0
    partly_hidden: int = 0
    box_sides: int = 0  # the longer side of each box, in pixels
    shapes: dict[str, int] = {}
    licenses: dict[str, int] = {}  # images that show pixels under each licence

    @classmethod
    def of(cls, sample: Sample) -> "Tally":
        objects = sample.objects
        return cls(
            objects=len(sample),
            groups=len(set(objects["group"])),
            empty_images=int(not len(sample)),
            most_objects=len(sample),
            partly_hidden=sum(share < 0.9 for share in objects["visibility"]),
            box_sides=sum(max(box[2:]) for box in objects["bbox"]),
            shapes=Counter(objects["shape"]),
            licenses=dict.fromkeys(sorted(sample.licenses), 1),
        )

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            objects=self.objects + other.objects,
            groups=self.groups + other.groups,
            empty_images=self.empty_images + other.empty_images,
            most_objects=max(self.most_objects, other.most_objects),
            partly_hidden=self.partly_hidden + other.partly_hidden,
            box_sides=self.box_sides + other.box_sides,
            shapes=Counter(self.shapes) + Counter(other.shapes),
            licenses=Counter(self.licenses) + Counter(other.licenses),
        )


class Shard(msgspec.Struct):
    name: str
    first: int
    count: int
    bytes: int
    sha256: str
    tally: Tally

    def fault(self, folder: Path) -> str | None:
        """What is wrong with the file, if it is not as it was written."""
        path = folder / self.name
        if not path.is_file():
            return "is missing"
        if path.stat().st_size < self.bytes:
            return f"is truncated: {path.stat().st_size} of {self.bytes} bytes"
        if sha256(path) != self.sha256:
            return "is altered: its SHA-256 is not the manifest's"
        return None


class Split(msgspec.Struct):
    seed: int
    shard_size: int
    sources: list[Summary]
    turns: dict[str, list[int]]  # its share of each source's images, by the source's digest
    samples: int = 0  # asked for; the shards hold fewer only after an interruption
    shards: list[Shard] = []

    @property
    def tally(self) -> Tally:
        return sum((shard.tally for shard in self.shards), Tally())

    @property
    def written(self) -> int:
        return sum(shard.count for shard in self.shards)


class Manifest(msgspec.Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    renderer: int = RENDERER
    recipe: Recipe
    splits: dict[str, Split] = {}

    @property
    def shapes(self) -> list[str]:
        """The names of its classes: each `shape` that occurs in any split."""
        return sorted({name for split in self.splits.values() for name in split.tally.shapes})

    def save(self, folder: Path) -> None:
        for split in self.splits.values():
            split.shards.sort(key=lambda shard: shard.first)
        write_atomic(folder / NAME, msgspec.json.format(msgspec.json.encode(self), indent=1))


class _Versioned(msgspec.Struct):
    format_version: int


def read_manifest(folder: Path) -> Manifest:
    settle(folder)
    path = folder / NAME
    if not path.is_file():
        raise InputError(f"{folder}: not a synthgen dataset (no {NAME})")
    content = path.read_text(encoding="utf-8-sig", errors="replace")
    try:
        version = msgspec.json.decode(content, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: has format version {version}; upgrade synthgen-vision to read it")
        manifest = msgspec.json.decode(content, type=Manifest)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: is damaged: {error}") from None
    for name, split in manifest.splits.items():
        for shard in split.shards:
            if Path(shard.name).name != shard.name or not shard.name.startswith(f"{name}-"):
                raise InputError(f"{path}: is damaged: {shard.name!r} is not the name of a shard")
    return manifest
