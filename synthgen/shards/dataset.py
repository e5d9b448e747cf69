"""Reading a dataset folder back."""

import bisect
import hashlib
import itertools
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from synthgen.common.errors import InputError
from synthgen.render.sample import Sample
from synthgen.shards.manifest import read_manifest
from synthgen.shards.tars import index_shard, read_members


class Dataset:
    """The samples of one split, as a sequence. Without `split`: `train`, or else the folder's first."""

    def __init__(self, folder: str | Path, split: str | None = None) -> None:
        self.folder = Path(folder)
        self.manifest = read_manifest(self.folder)
        splits = self.manifest.splits
        self.split = split or min(splits, key=lambda name: (not splits[name].shards, name != "train"), default="train")
        if self.split not in splits:
            raise InputError(f"{folder}: has no split {self.split!r}, only {', '.join(splits)}")
        self.shards = splits[self.split].shards
        self.starts = [0, *itertools.accumulate(shard.count for shard in self.shards)]

    @property
    def identity(self) -> dict[str, str | int]:
        """What tells this data from any other, wherever it lies."""
        digest = hashlib.sha256("".join(shard.sha256 for shard in self.shards).encode()).hexdigest()
        return {"recipe": self.manifest.recipe.name, "samples": len(self), "digest": digest[:16]}

    def __len__(self) -> int:
        return self.starts[-1]

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Sample:
        key, members = self.members(index)
        try:
            return Sample.decode(members)
        except (ValueError, KeyError) as error:
            raise InputError(f"{self.folder}: sample {key} is damaged ({error})") from None

    def record(self, index: int) -> dict[str, Any]:
        """A sample's JSON alone, which is far quicker than decoding its pictures."""
        key, members = self.members(index)
        try:
            return msgspec.json.decode(members["json"])
        except (ValueError, KeyError) as error:
            raise InputError(f"{self.folder}: sample {key} is damaged ({error})") from None

    def members(self, index: int) -> tuple[str, dict[str, bytes]]:
        """A sample's key and its undecoded members by extension."""
        index = range(len(self))[index]
        number = bisect.bisect_right(self.starts, index) - 1
        path = self.folder / self.shards[number].name
        try:
            key, members = index_shard(path, self.shards[number].sha256)[index - self.starts[number]]
        except FileNotFoundError:
            raise InputError(f"{path}: is missing; the command that made the dataset restores it") from None
        except (tarfile.TarError, IndexError):
            raise InputError(f"{path}: is damaged; the command that made the dataset restores it") from None
        return key, read_members(path, members)
