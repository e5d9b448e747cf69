"""Filling a dataset folder: what is already there, and what may be added."""

import time
from contextlib import closing
from pathlib import Path

import msgspec
from tqdm import tqdm

from synthgen.common.errors import OUT, OVERWRITE_ADVICE, InputError, Keyword
from synthgen.common.folders import output_folder
from synthgen.common.settings import Table, require_same
from synthgen.plan.recipe import Recipe
from synthgen.shards import manifest as manifests
from synthgen.shards.folder import DATASET, describe, description_names, note_plain_card
from synthgen.shards.generator import Generator
from synthgen.shards.manifest import Manifest, Split, read_manifest
from synthgen.shards.tars import ShardJob
from synthgen.shards.workers import run_jobs

SHARD_SIZE = 250
MAX_SAMPLES = 10**9
MAX_SHARDS = 10**6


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
    if not 1 <= n <= MAX_SAMPLES:
        raise InputError(Keyword("n"), f" {n}: must be between 1 and {MAX_SAMPLES:,}")
    if not 1 <= n / min(shard_size or SHARD_SIZE, n) <= MAX_SHARDS:
        raise InputError(Keyword("shard_size"), f": must be positive and give at most {MAX_SHARDS:,} shards")
    with output_folder(Path(folder), DATASET) as out:
        if not (out.path / manifests.NAME).exists():
            out.require_empty(overwrite)
        out.require_free([manifests.NAME])
        note_plain_card(out)
        wanted = Split(generator.seed, shard_size or SHARD_SIZE, generator.origins, generator.sources.turns)
        out.begin([generator.split, _settings(generator.recipe, wanted), manifests.RENDERER], overwrite)
        is_begun = (out.work / manifests.NAME).exists()
        manifest = read_manifest(out.work) if is_begun else Manifest(recipe=generator.recipe)
        split = _admit(manifest, generator, wanted, shard_size, out.path)
        split.samples = max([n, *(shard.first + shard.count for shard in split.shards)])
        jobs = _jobs(generator, split, out.work)
        out.require_free([*description_names(out, generator.recipe), *(job.name for job in jobs)])
        manifest.save(out.work)
        _fill(manifest, split, out.work, jobs, workers, scheduler, progress)
        describe(out)
        out.finish()
    return manifest


def _jobs(generator: Generator, split: Split, folder: Path) -> list[ShardJob]:
    """One for each shard that is absent, short or damaged. A damaged one stays listed, and so stays ours to replace."""
    sound = {shard.first: shard.count for shard in split.shards if not shard.fault(folder)}
    jobs = []
    for number, first in enumerate(range(0, split.samples, split.shard_size)):
        count = min(split.shard_size, split.samples - first)
        if sound.get(first) != count:
            jobs.append(ShardJob(generator, folder.absolute(), number, first, count))
    return jobs


def _fill(
    manifest: Manifest,
    split: Split,
    folder: Path,
    jobs: list[ShardJob],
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


def _admit(manifest: Manifest, generator: Generator, wanted: Split, shard_size: int | None, folder: Path) -> Split:
    """The manifest's entry for the generator's split, if the folder may take its samples."""
    if manifest.renderer != manifests.RENDERER:
        raise InputError(f"{folder}: was drawn by another version of the renderer; ", *OVERWRITE_ADVICE)
    split = manifest.splits.setdefault(generator.split, wanted)
    old = _settings(manifest.recipe, split)
    new = _settings(generator.recipe, wanted) | {"shard_size": shard_size or split.shard_size}
    require_same(folder, old, new, keywords=("seed", "shard_size"))
    for name, other in manifest.splits.items():
        shared = (set(turns) & set(other.turns.get(digest, ())) for digest, turns in split.turns.items())
        if other is not split and any(shared):
            raise InputError(
                f"{folder}: splits {name} and {generator.split} would share cut-outs; give this one its own ",
                *(Keyword("coco"), " or ", Keyword("objects"), " folder, or another ", OUT),
            )
    return split


def _settings(recipe: Recipe, split: Split) -> Table:
    sources = " and ".join(f"{source.kind} content {source.digest[:12]}" for source in split.sources if source.digest)
    options = {"seed": split.seed, "shard_size": split.shard_size, "sources": sources or "built-in"}
    return msgspec.to_builtins(recipe) | options
