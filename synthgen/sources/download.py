"""Fetching a COCO split once, into the cache."""

import errno
import os
import shutil
import zipfile
import zlib
from pathlib import Path

import filelock
from tqdm import tqdm

from synthgen.common.errors import InputError
from synthgen.common.files import cache_folder

SPLITS = ("train2017", "val2017")
_HOME = "http://images.cocodataset.org"
# What zipfile raises depends on where the damage is: in the index, the data, a flag, a name or an offset.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def download_coco(split: str) -> Path:
    """A folder in COCO's layout that holds this split alone. SYNTHGEN_COCO_URL names a mirror."""
    cache, home = cache_folder("coco"), os.environ.get("SYNTHGEN_COCO_URL", _HOME).rstrip("/")
    ready, staging = cache / split, cache / f"{split}.unpacking"
    with filelock.FileLock(cache / ".lock"):
        if not ready.exists():
            annotations = _fetch(f"{home}/annotations/annotations_trainval2017.zip", cache)
            images = _fetch(f"{home}/zips/{split}.zip", cache)
            _unpack(annotations, staging, f"annotations/instances_{split}.json")
            _unpack(images, staging, f"{split}/")
            staging.rename(ready)
            images.unlink()  # the annotations stay: the other split needs them too
    return ready


def _fetch(url: str, folder: Path) -> Path:
    import requests

    path = folder / url.rpartition("/")[2]
    partial = path.with_suffix(".part")
    if path.exists():
        return path
    have = partial.stat().st_size if partial.exists() else 0
    try:
        with requests.get(url, headers={"Range": f"bytes={have}-"}, stream=True, timeout=60) as response:
            if response.status_code != requests.codes.range_not_satisfiable:  # which means that all of it is here
                response.raise_for_status()
                if response.status_code != requests.codes.partial_content:
                    have = 0  # the server starts again from the beginning
                total = have + int(response.headers.get("Content-Length", 0))
                bar = tqdm(desc=path.name, total=total, initial=have, unit="B", unit_scale=True, disable=None)
                with bar, partial.open("ab" if have else "wb") as file:
                    for chunk in response.iter_content(1 << 16):
                        bar.update(file.write(chunk))
    except requests.RequestException as error:
        cause = f"HTTP {error.response.status_code}" if error.response is not None else type(error).__name__
        raise InputError(f"{url}: download failed ({cause}); the same command resumes it") from None
    return partial.replace(path)


def _unpack(archive: Path, folder: Path, prefix: str) -> None:
    try:
        with zipfile.ZipFile(archive) as packed:
            names = [name for name in packed.namelist() if name.startswith(prefix)]
            if not names:
                raise zipfile.BadZipFile(f"it has no {prefix}")
            packed.extractall(folder, tqdm(names, desc=f"unpacking {archive.name}", unit="file", disable=None))
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno != errno.EINVAL:  # a full disk is not the archive's fault
            raise
        archive.unlink()
        shutil.rmtree(folder, ignore_errors=True)
        raise InputError(f"{archive.name}: arrived damaged ({error}); the same command fetches it again") from None
