"""The one way in which a command writes to an output folder. docs/outputs.md has the rules that users see.

A result's bookkeeping lies in FOLDER/.synthgen/KIND:

    notes/files.jsonl   the name and SHA-256 of each file that we wrote, and so may replace or remove
    notes/...           whatever else belongs to the result and is not for users, such as its settings
    staged/             new files, until all of them are whole
    job.json            there while a resumable job that was told to overwrite is unfinished
    draft/              that job's finished files, while the old result still stands
    swap.json           see `swaps`
"""

import hashlib
import json
import os
import posixpath
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec

from synthgen.common import swaps
from synthgen.common.errors import OUT, OVERWRITE_ADVICE, InputError
from synthgen.common.files import LOCK, clear_partials, sha256, sole_writer, write_atomic
from synthgen.common.swaps import HIDDEN, files_under, is_inside


@dataclass(frozen=True)
class ResultKind:
    """What `OutputFolder` must know about one kind of result. Names are relative to the folder, with `/`."""

    name: str
    # The files of such a result, judged by content: for folders with no record, as version 0.1.0 wrote them.
    recognize: Callable[[Path], Iterable[str]]
    # Patterns of the files by which readers open the result.
    index: tuple[str, ...] = ()
    # Patterns of the files that are always left to `recognize`, since their format has checksums of its own.
    unrecorded: tuple[str, ...] = ()


@contextmanager
def output_folder(path: Path, kind: ResultKind, inputs: Iterable[Path] = ()) -> Iterator["OutputFolder"]:
    """Hold `path` for writing a result. None of the `inputs` will be replaced or removed."""
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: is a file, not a folder; choose another ", OUT)
    created = [folder for folder in (path, *path.parents) if not folder.exists()]
    had_lock = (path / LOCK).exists()
    with sole_writer(path):
        swaps.finish_swaps(path)
        folder = OutputFolder(path, kind, inputs)
        folder.tidy()
        if not folder.has_result:  # whoever deletes a result's files does not see its notes
            shutil.rmtree(path / folder.note(""), ignore_errors=True)
        try:
            yield folder
        except BaseException:
            swaps.finish_swaps(path)  # Ctrl-C must not stop half way through a swap
            folder.tidy(failed=True)
            if not had_lock and not (path / HIDDEN).exists():  # a refused command leaves no trace
                with suppress(OSError):
                    (path / LOCK).unlink()
                swaps.remove_empty_folders(created)
            raise
        folder.tidy()


class OutputFolder:
    """A result that is made in one go is written to `stage(name)`, file by file, and then `replace` swaps it in.

    A resumable job calls `begin`, keeps its finished files under `work`, and ends with `finish`.
    """

    def __init__(self, path: Path, kind: ResultKind, inputs: Iterable[Path]) -> None:
        self.path, self.kind = path, kind
        self.replacing = False  # whether a resumable job is at work beside an old result
        self._home = path / HIDDEN / kind.name
        self._job = self._home / "job.json"
        self._inputs = {given.resolve() for given in inputs}
        self._record = self.note("files.jsonl")
        self._digests: dict[str, set[str]] = defaultdict(set)  # several for a file that was rewritten in place
        if (path / self._record).exists():
            for line in (path / self._record).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # a kill may have cut a line short
                    name, digest = json.loads(line)
                    self._digests[name].add(digest)
        else:
            for name in filter(self._is_recorded, self._recognized()):
                self._digests[name].add(sha256(path / name))

    @property
    def staging(self) -> Path:
        return self._home / ("draft" if self.replacing else "staged")

    @property
    def work(self) -> Path:
        """Where a resumable job has its finished files."""
        return self.staging if self.replacing else self.path

    @property
    def has_result(self) -> bool:
        """Whether the folder holds any file of an earlier result of this kind, finished or not."""
        return any((self.path / name).is_file() for name in [*self._digests, *self._unrecorded()])

    def note(self, name: str) -> str:
        """The full name of a hidden file that belongs to the result, and is replaced along with it."""
        return f"{HIDDEN}/{self.kind.name}/notes/{name}"

    def owns(self, name: str) -> bool:
        """Whether this file is there as we wrote it."""
        return self._owns(name, self._unrecorded())

    def require_empty(self, overwrite: bool) -> None:
        if not overwrite and any(entry.name[0] != "." for entry in self.path.iterdir()):
            raise InputError(f"{self.path}: already holds files; ", *OVERWRITE_ADVICE)

    def require_free(self, names: Iterable[str]) -> None:
        """Refuse if writing any of these files would destroy an input, or something that is not ours."""
        names = list(names)
        unrecorded = self._unrecorded() if any(_matches(name, self.kind.unrecorded) for name in names) else set()
        subfolders = [Path(subfolder) for subfolder in {posixpath.dirname(name) for name in names}]
        for parent in {self.path / parent for subfolder in subfolders for parent in (subfolder, *subfolder.parents)}:
            is_subfolder = parent.is_dir() and parent.resolve().is_relative_to(self.path.resolve())
            if os.path.lexists(parent) and not is_subfolder:
                raise _taken(parent)
        for name in names:
            if os.path.lexists(self.path / name):
                self._require_no_input(name)
                if not self._owns(name, unrecorded):
                    raise _taken(self.path / name)

    def begin(self, job: Any, overwrite: bool) -> None:
        """Choose `work`: the folder itself or, if an old result must stand until the new one is whole, a draft.

        `job` is whatever tells this job from others. After a stop, the same job goes on even if told to overwrite.
        """
        if not overwrite:
            return
        digest = hashlib.sha256(json.dumps(msgspec.to_builtins(job, enc_hook=str)).encode()).hexdigest()
        draft = self._home / "draft"
        if not self._job.exists() or self._job.read_text() != digest:
            self._job.unlink(missing_ok=True)
            self.tidy()
            (draft if self.has_result else self._home).mkdir(parents=True, exist_ok=True)
            write_atomic(self._job, digest, scratch=self.path)
        self.replacing = draft.exists()

    def write(self, name: str, content: bytes) -> None:
        """Put one finished file under `work` at once."""
        if not self.replacing:
            self.require_free([name])
            if self._is_recorded(name):
                self._add_to_record(name, hashlib.sha256(content).hexdigest())  # first, so that a kill orphans no file
        (self.work / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomic(self.work / name, content, scratch=self.path)

    def stage(self, name: str) -> Path:
        """Where to write a file that is to be put in place together with the others."""
        (self.staging / name).parent.mkdir(parents=True, exist_ok=True)
        return self.staging / name

    def stage_all(self, contents: Mapping[str, bytes]) -> None:
        for name, content in contents.items():
            write_atomic(self.stage(name), content)

    def finish(self) -> None:
        """End a resumable job: swap in the new result, or add the staged files to those that are in place."""
        if self.replacing:
            self.replace()
        else:
            self.add_staged()
        self._job.unlink(missing_ok=True)

    def add_staged(self) -> None:
        """Put the staged files in place, and keep the result's other files."""
        if files_under(self.staging):
            self._swap(kept=self._digests, obsolete=[])

    def replace(self) -> None:
        """Put the staged files in place, and remove every other file of the old result."""
        unrecorded = self._unrecorded()
        notes = [self.note(name) for name in files_under(self.path / self.note(""))]
        old = {*self._digests, *unrecorded, *notes} - {*files_under(self.staging), self._record}
        obsolete = sorted(name for name in old if is_inside(self.path, name) and self._owns(name, unrecorded))
        for name in obsolete:
            self._require_no_input(name)
        if self._job.exists():
            obsolete.append(self._job.relative_to(self.path).as_posix())
        self._swap(kept={}, obsolete=obsolete)
        self.replacing = False

    def tidy(self, failed: bool = False) -> None:
        """Drop the new files that nothing will go on from."""
        if swaps.unfinished_swaps(self.path):
            return
        if failed and self._job.exists() and not (files_under(self.work) if self.replacing else self.has_result):
            self._job.unlink()
        for name in ["staged"] if self._job.exists() else ["staged", "draft"]:
            shutil.rmtree(self._home / name, ignore_errors=True)
        swaps.remove_empty_folders([self._home, self._home.parent])

    def _swap(self, kept: dict[str, set[str]], obsolete: list[str]) -> None:
        clear_partials(self.staging)
        names = files_under(self.staging)
        self.require_free(names)
        digests = defaultdict(set, kept)
        for name in filter(self._is_recorded, names):
            digests[name] = {sha256(self.staging / name)}
        write_atomic(self.stage(self._record), _record_lines(digests))
        index = [name for name in [*names, *obsolete] if _matches(name, self.kind.index)]
        swaps.swap_in(self.path, self.staging, obsolete, index)
        self._digests = digests

    def _recognized(self) -> set[str]:
        names = self.kind.recognize(self.path)
        return {name for name in names if is_inside(self.path, name) and (self.path / name).is_file()}

    def _unrecorded(self) -> set[str]:
        if not self.kind.unrecorded:
            return set()
        return {name for name in self._recognized() if _matches(name, self.kind.unrecorded)}

    def _is_recorded(self, name: str) -> bool:
        return not name.startswith(f"{HIDDEN}/") and not _matches(name, self.kind.unrecorded)

    def _owns(self, name: str, unrecorded: set[str]) -> bool:
        if not (self.path / name).is_file():
            return False
        if self._is_recorded(name):
            return name in self._digests and sha256(self.path / name) in self._digests[name]
        return name.startswith(f"{HIDDEN}/") or name in unrecorded

    def _require_no_input(self, name: str) -> None:
        if (self.path / name).resolve() in self._inputs:
            raise InputError(f"{self.path / name}: is an input, and the result would replace it; choose another ", OUT)

    def _add_to_record(self, name: str, digest: str) -> None:
        record = self.path / self._record
        if not record.exists():
            record.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(record, _record_lines(self._digests), scratch=self.path)
        self._digests[name].add(digest)
        with record.open("a") as file:
            file.write(_record_lines({name: {digest}}))
            file.flush()
            os.fsync(file.fileno())


def begins_with(path: Path, pattern: bytes) -> bool:
    """Whether a file is there and its first kilobyte matches a regular expression. For `ResultKind.recognize`."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return re.match(pattern, file.read(1024), re.DOTALL) is not None


def _record_lines(digests: dict[str, set[str]]) -> str:
    """Each line begins with its line break, which also ends one that was cut short."""
    return "".join(f"\n{json.dumps([name, digest])}" for name in sorted(digests) for digest in sorted(digests[name]))


def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _taken(path: Path) -> InputError:
    return InputError(
        f"{path}: is in the way, and is not as this program wrote it; move or delete it, or choose another ", OUT
    )
