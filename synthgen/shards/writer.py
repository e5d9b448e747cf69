"""Filling a dataset folder: what is already there, and what may be added."""

import time
from collections.abc import Iterable, Mapping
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
from synthgen.shards.manifest import Manifest, Shard, Split, read_manifest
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
    return write_splits(
        {generator: n},
        folder,
        shard_size=shard_size,
        workers=workers,
        scheduler=scheduler,
        overwrite=overwrite,
        progress=progress,
    )


def write_splits(
    samples: Mapping[Generator, int],
    folder: str | Path,
    *,
    shard_size: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Manifest:
    """As `write_dataset`, for several splits of one recipe. With `overwrite` they replace the old dataset together."""
    for n in samples.values():
        if not 1 <= n <= MAX_SAMPLES:
            raise InputError(Keyword("n"), f" {n}: must be between 1 and {MAX_SAMPLES:,}")
        if not 1 <= n / min(shard_size or SHARD_SIZE, n) <= MAX_SHARDS:
            raise InputError(Keyword("shard_size"), f": must be positive and give at most {MAX_SHARDS:,} shards")
    recipe = next(iter(samples)).recipe
    with output_folder(Path(folder), DATASET) as out:
        if not (out.path / manifests.NAME).exists():
            out.require_empty(overwrite)
        out.require_free([manifests.NAME])
        note_plain_card(out)
        wanted = {generator.split: _settings(recipe, _new_split(generator, shard_size)) for generator in samples}
        out.begin([wanted, manifests.RENDERER], overwrite)
        manifest = read_manifest(out.work) if (out.work / manifests.NAME).exists() else Manifest(recipe=recipe)
        jobs = []
        for generator, n in samples.items():
            split = _admit(manifest, generator, shard_size, out.path)
            split.samples = max([n, *(shard.first + shard.count for shard in split.shards)])
            jobs += _jobs(generator, split, out.work)
        out.require_free([*description_names(out, recipe), *(job.name for job in jobs)])
        manifest.save(out.work)
        total = sum(manifest.splits[name].samples for name in wanted)
        already = total - sum(job.count for job in jobs)
        bar = tqdm(total=total, initial=already, unit="image", disable=None if progress else True)
        with bar, closing(run_jobs(jobs, workers, scheduler)) as finished:
            _record(finished, manifest, out.work, bar)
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


def _record(finished: Iterable[Shard], manifest: Manifest, folder: Path, bar: tqdm) -> None:
    """Enter each shard in the manifest as it is finished."""
    shards = {name: {shard.first: shard for shard in split.shards} for name, split in manifest.splits.items()}

    def save() -> None:
        for name, split in manifest.splits.items():
            split.shards = list(shards[name].values())
        manifest.save(folder)

    next_save = 0.0
    try:
        for shard in finished:
            split_name, _, _ = shard.name.partition("-")
            shards[split_name][shard.first] = shard
            bar.update(shard.count)
            if (start := time.monotonic()) > next_save:
                save()
                # A long manifest is saved less often, so that saving stays a fixed share of the time.
                next_save = start + 50 * (time.monotonic() - start)
    finally:
        save()


def _new_split(generator: Generator, shard_size: int | None) -> Split:
    return Split(generator.seed, shard_size or SHARD_SIZE, generator.origins, generator.sources.turns)


def _admit(manifest: Manifest, generator: Generator, shard_size: int | None, folder: Path) -> Split:
    """The manifest's entry for the generator's split, if the folder may take its samples."""
    if manifest.renderer != manifests.RENDERER:
        raise InputError(f"{folder}: was drawn by another version of the renderer; ", *OVERWRITE_ADVICE)
    wanted = _new_split(generator, shard_size)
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
