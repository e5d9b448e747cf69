"""Atomic writes, folder locks and the cache folder."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import filelock
import platformdirs

from synthgen.common.errors import InputError


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the name `path` only once it is whole and on disk."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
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
        partial.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes | str) -> None:
    with atomic(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Hold `folder` against other processes, and clear what a killed writer left half-written."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"{folder}: another process is writing to this folder") from None
    try:
        _clear_partials(folder)
        yield
    finally:
        _clear_partials(folder)
        lock.release()


def _clear_partials(folder: Path) -> None:
    for leftover in folder.glob(f".{'?' * 32}.partial"):
        leftover.unlink(missing_ok=True)


def require_absent(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise InputError(f"{path}: already exists; choose another --out or pass --overwrite")


def require_empty(folder: Path, overwrite: bool) -> None:
    if folder.exists() and not overwrite and any(path.name[0] != "." for path in folder.iterdir()):
        raise InputError(f"{folder}: already holds files; choose another --out or pass --overwrite")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("SYNTHGEN_CACHE") or platformdirs.user_cache_dir("synthgen")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
