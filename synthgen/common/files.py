"""Atomic writes, folder locks and the cache folder."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import filelock
import platformdirs

from synthgen.common.errors import OVERWRITE_ADVICE, InputError

LOCK = ".lock"


@contextmanager
def atomic(path: Path, scratch: Path | None = None) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is whole and on disk. Until then it lies in `scratch`."""
    partial = (scratch or path.parent) / f".{uuid.uuid4().hex}.partial"
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # or this would hide the error that kept the file from being made
            partial.unlink()


def write_atomic(path: Path, content: bytes | str, scratch: Path | None = None) -> None:
    with atomic(path, scratch) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def sole_writer(folder: Path, patience: float = 0) -> Iterator[None]:
    """Hold `folder` against other processes, waiting `patience` seconds at most, and clear half-written files."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=patience)
    except filelock.Timeout:
        raise InputError(f"{folder}: another process is writing to this folder") from None
    try:
        clear_partials(folder)
        yield
    finally:
        clear_partials(folder)
        lock.release()


def clear_partials(folder: Path) -> None:
    for leftover in folder.glob(f".{'?' * 32}.partial"):
        leftover.unlink(missing_ok=True)


def require_absent(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(f"{path}: already exists; ", *OVERWRITE_ADVICE)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("SYNTHGEN_CACHE") or platformdirs.user_cache_dir("synthgen")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
