"""One WebDataset tar: the unit of work, of resuming and of reading."""

import hashlib
import re
import tarfile
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from synthgen.common.files import atomic
from synthgen.common.folders import begins_with
from synthgen.shards.generator import Generator
from synthgen.shards.manifest import Shard, Tally

Members = dict[str, tuple[int, int]]  # extension -> offset and size in the tar


@dataclass(frozen=True)
class ShardJob:
    generator: Generator
    folder: Path
    number: int
    first: int  # the index of its first sample
    count: int

    @property
    def name(self) -> str:
        return f"{self.generator.split}-{self.number:06d}.tar"


def sample_key(split: str, index: int) -> str:
    return f"{split}_{index:09d}"


def write_shard(job: ShardJob) -> Shard:
    generator, digest, tally = job.generator, hashlib.sha256(), Tally()
    with atomic(job.folder / job.name) as file:

        def write(content: bytes) -> None:
            file.write(content)
            digest.update(content)

        for index, sample in enumerate(generator.samples(range(job.first, job.first + job.count)), job.first):
            tally += Tally.of(sample)
            for extension, content in sample.encode(generator.recipe.lossless, generator.recipe.jpeg_quality).items():
                header = tarfile.TarInfo(f"{sample_key(generator.split, index)}.{extension}")
                header.size = len(content)
                write(header.tobuf(tarfile.USTAR_FORMAT) + content + bytes(-len(content) % tarfile.BLOCKSIZE))
        write(bytes(2 * tarfile.BLOCKSIZE))
        size = file.tell()
    return Shard(job.name, job.first, job.count, size, digest.hexdigest(), tally)


def is_shard(path: Path) -> bool:
    """By its name and its first member's, for a shard that no manifest lists."""
    named = re.fullmatch(r"([a-z0-9_]+)-\d{6}\.tar", path.name)
    return named is not None and begins_with(path, named[1].encode() + rb"_\d{9}\.(jpg|png)\0")


@lru_cache(64)
def index_shard(path: Path, sha256: str) -> list[tuple[str, Members]]:
    """Each sample's key and members. `sha256` only keeps the cache from answering for a rewritten file."""
    samples: dict[str, Members] = {}
    with tarfile.open(path, "r:") as tar:
        for member in tar:
            key, _, extension = member.name.partition(".")
            samples.setdefault(key, {})[extension] = member.offset_data, member.size
    return list(samples.items())


def read_members(path: Path, members: Members) -> dict[str, bytes]:
    contents = {}
    with path.open("rb") as file:
        for extension, (offset, size) in members.items():
            file.seek(offset)
            contents[extension] = file.read(size)
    return contents
