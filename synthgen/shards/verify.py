"""Checking a dataset folder against its manifest, and each sample's labels against its mask."""

import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from tqdm import tqdm

from synthgen.common.label_maps import measure
from synthgen.render.sample import Sample
from synthgen.shards.card import FIELDS
from synthgen.shards.manifest import Shard, read_manifest
from synthgen.shards.tars import index_shard, read_members, sample_key
from synthgen.shards.workers import available_cores


def verify_dataset(folder: Path, progress: bool = False) -> tuple[int, list[str]]:
    """The number of samples that the manifest lists, and a line for each fault."""
    manifest = read_manifest(folder)
    shards = [(name, shard) for name, split in manifest.splits.items() for shard in split.shards]
    problems = [
        f"{folder}: split {name} has {split.written} of {split.samples} samples; the command that made it resumes it"
        for name, split in manifest.splits.items()
        if split.written != split.samples
    ]
    read_as_shards = {path.name for name in manifest.splits for path in folder.glob(f"{name}-*.tar")}
    strays = read_as_shards - {shard.name for _, shard in shards}
    problems += [f"{folder / name}: is not in the manifest" for name in sorted(strays)]
    pool = ThreadPoolExecutor(available_cores())  # decoding and hashing release the interpreter lock
    try:
        checks = pool.map(lambda item: next(_shard_faults(folder, manifest.recipe.size, *item), None), shards)
        faults = list(tqdm(checks, total=len(shards), unit="shard", disable=None if progress else True))
    finally:
        pool.shutdown(cancel_futures=True)
    problems += [f"{folder / shard.name}: {fault}" for (_, shard), fault in zip(shards, faults, strict=True) if fault]
    return sum(shard.count for _, shard in shards), problems


def _shard_faults(folder: Path, size: int, split: str, shard: Shard) -> Iterator[str]:
    path = folder / shard.name
    if fault := shard.fault(folder):
        yield fault
        return
    try:
        samples = index_shard(path, shard.sha256)
        if [key for key, _ in samples] != [sample_key(split, shard.first + index) for index in range(shard.count)]:
            yield f"does not hold samples {shard.first} to {shard.first + shard.count - 1} in order"
        for key, members in samples:
            yield from (f"{key}: {fault}" for fault in label_faults(Sample.decode(read_members(path, members)), size))
    except (tarfile.TarError, ValueError, KeyError, TypeError) as error:
        yield f"cannot be decoded ({type(error).__name__}: {error})"


def label_faults(sample: Sample, size: int) -> Iterator[str]:
    objects, count = sample.objects, len(sample)
    if sample.image.shape[:2] != (size, size) or sample.labels.shape != (size, size):
        yield f"the image or the mask is not {size}x{size}"
    elif uneven := [name for name in FIELDS.keys() - {"amodal_mask"} | objects.keys() if len(objects[name]) != count]:
        yield f"`{min(uneven)}` does not have one entry for each of {count} objects"
    elif sample.labels.max() > count:
        yield f"the mask has id {sample.labels.max()}, but there are {count} objects"
    elif count:
        stats = measure(sample.labels, count)[1:]
        boxes, whole, visibility = (np.array(objects[name]) for name in ("bbox", "amodal_bbox", "visibility"))
        top_left, bottom_right, area = stats[:, :2], stats[:, 2:4], stats[:, 4]
        whole_area = area / visibility.clip(1e-9)
        sticks_out = (top_left < whole[:, :2]) | (bottom_right > whole[:, :2] + whole[:, 2:])
        checks = {
            "has no pixel in the mask": area == 0,
            "has a bbox that is not its mask's": (boxes != np.hstack([top_left, bottom_right - top_left])).any(1),
            "has a mask outside its amodal_bbox": sticks_out.any(1),
            "has a visibility that its mask rules out": (visibility > 1) | (whole_area > 1.5 * whole[:, 2:].prod(1)),
        }
        yield from (f"object {np.argmax(failed)} {fault}" for fault, failed in checks.items() if failed.any())
