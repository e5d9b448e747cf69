"""Filling a dataset folder: what is already there, what may be added, and the files that describe it."""

import re
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from synthgen.common.errors import InputError
from synthgen.common.files import require_empty, sha256, sole_writer
from synthgen.common.settings import difference
from synthgen.shards import manifest as manifests
from synthgen.shards.card import DESCRIPTION_FILES, describe
from synthgen.shards.generator import Generator
from synthgen.shards.manifest import Manifest, Shard, Split, read_manifest
from synthgen.shards.tars import Job
from synthgen.shards.workers import run_jobs

SHARD_SIZE = 250
MAX_SAMPLES = 10**9
MAX_SHARDS = 10**6
_ADVICE = "choose another --out, or pass --overwrite to replace the dataset"


def write_dataset(
    generator: Generator,
    folder: str | Path,
    n: int,
    *,
    shard_size: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Manifest:
    """Make `folder` hold at least samples 0 to `n - 1` of the generator's split, keeping every sound shard."""
    folder = Path(folder)
    if not 1 <= n <= MAX_SAMPLES:
        raise InputError(f"--n {n}: must be between 1 and {MAX_SAMPLES:,}")
    if not 1 <= n / min(shard_size or SHARD_SIZE, n) <= MAX_SHARDS:
        raise InputError(f"--shard-size: must be positive and give at most {MAX_SHARDS:,} shards")
    if not (folder / manifests.NAME).exists():
        require_empty(folder, overwrite)
    with sole_writer(folder):
        if overwrite:
            _clear(folder)
        manifest = read_manifest(folder) if (folder / manifests.NAME).exists() else Manifest(recipe=generator.recipe)
        split = _admit(manifest, generator, shard_size, folder)
        split.samples = max([n, *(shard.first + shard.count for shard in split.shards)])
        split.shards = [shard for shard in split.shards if _is_sound(folder, shard)]
        present = {shard.first: shard.count for shard in split.shards}
        jobs = [
            Job(generator, folder.absolute(), number, first, count)
            for number, first in enumerate(range(0, split.samples, split.shard_size))
            if present.get(first) != (count := min(split.shard_size, split.samples - first))
        ]
        manifest.save(folder)
        _fill(manifest, split, folder, jobs, workers, scheduler, progress)
        describe(folder, manifest)
    return manifest


def _fill(
    manifest: Manifest,
    split: Split,
    folder: Path,
    jobs: list[Job],
    workers: int | None,
    scheduler: str | None,
    progress: bool,
) -> None:
    shards = {shard.first: shard for shard in split.shards}
    already, next_save = split.samples - sum(job.count for job in jobs), 0.0
    bar = tqdm(total=split.samples, initial=already, unit="image", disable=None if progress else True)
    try:
        with bar, closing(run_jobs(jobs, workers, scheduler)) as finished:
            for shard in finished:
                shards[shard.first] = shard
                bar.update(shard.count)
                if (start := time.monotonic()) > next_save:
                    split.shards = list(shards.values())
                    manifest.save(folder)
                    # A long manifest is saved less often, so that saving stays a fixed share of the time.
                    next_save = start + 50 * (time.monotonic() - start)
    finally:
        split.shards = list(shards.values())
        manifest.save(folder)


def _is_sound(folder: Path, shard: Shard) -> bool:
    path = folder / shard.name
    return path.is_file() and path.stat().st_size == shard.bytes and sha256(path) == shard.sha256


def _clear(folder: Path) -> None:
    for path in folder.iterdir():
        if re.fullmatch(r"[a-z0-9_]+-\d{6}\.tar", path.name) or path.name in DESCRIPTION_FILES:
            path.unlink()
    (folder / manifests.NAME).unlink(missing_ok=True)  # last, so that an interrupted clearing can be repeated


def _admit(manifest: Manifest, generator: Generator, shard_size: int | None, folder: Path) -> Split:
    """The manifest's entry for the generator's split, if the folder may take its samples."""
    if manifest.renderer != manifests.RENDERER:
        raise InputError(f"{folder}: was drawn by another version of the renderer; {_ADVICE}")
    wanted = Split(generator.seed, shard_size or SHARD_SIZE, generator.origins, generator.sources.turns)
    split = manifest.splits.setdefault(generator.split, wanted)
    old = _settings(manifest.recipe, split, split.shard_size)
    new = _settings(generator.recipe, wanted, shard_size or split.shard_size)
    if found := difference(old, new):
        raise InputError(f"{folder}: was made with {found}; {_ADVICE}")
    for name, other in manifest.splits.items():
        shared = (set(turns) & set(other.turns.get(digest, ())) for digest, turns in split.turns.items())
        if other is not split and any(shared):
            raise InputError(
                f"{folder}: splits {name} and {generator.split} would share cut-outs; give this one its own "
                "--coco or --objects folder, or another --out"
            )
    return split


def _settings(recipe: Any, split: Split, shard_size: int) -> dict[str, Any]:
    sources = " and ".join(f"--{source.kind} content {source.digest[:12]}" for source in split.sources if source.digest)
    return msgspec.to_builtins(recipe) | {
        "--seed": split.seed,
        "--shard-size": shard_size,
        "sources": sources or "built-in",
    }
