"""`training.Project`."""

import itertools
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path, PureWindowsPath
from typing import IO, NamedTuple, Self

from msgspec.structs import replace

from synthgen.common.errors import InputError
from synthgen.common.files import atomic, sha256, sole_writer
from synthgen.common.reading import SUFFIXES, image_files, unread_picture_files
from training.annotations.documents import Method, Settings, SharedExamples, fingerprint
from training.annotations.store import HOME, SETTINGS, Step, Store
from training.common.gathering import is_result
from training.project.picture import COUNTING_SETTINGS, Picture
from training.project.results import Results, Shelf


class Row(NamedTuple):
    """A picture in the project's list."""

    name: str
    counts: dict[str, int] | None = None  # None while it waits to be counted
    doubt: str | None = None
    checked: bool = False
    pixels_key: str | None = None


class Project:
    """The pictures in and under a folder, which are never changed. One process at a time may have it open.

    `weights` are taken into use the first time that they are given, so that opening it again undoes no teaching.
    """

    def __init__(self, folder: str | os.PathLike[str], weights: str | os.PathLike[str] | None = None) -> None:
        self.folder, self._weights = Path(folder).absolute(), Path(weights) if weights else None
        if not self.folder.is_dir():
            raise InputError(f"{folder}: no such folder")
        with ExitStack() as stack:
            stack.enter_context(sole_writer(self.folder / HOME))
            self.store = stack.enter_context(closing(Store(self.folder)))
            self._shelf = Shelf(self.store)
            self.rescan()
            if weights and self.store.note("given weights") != (given := fingerprint(self._method_of(weights))):
                self.use_weights(weights)
                self.store.set_note("given weights", given)
            self._held = stack.pop_all()

    def close(self) -> None:
        self._held.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def rescan(self) -> None:
        """Take notice of files that came into the folder, or left it."""
        names = (path.relative_to(self.folder).as_posix() for path in image_files(self.folder) if not is_result(path))
        self._files = dict.fromkeys(sorted(names, key=_natural_order))
        self.unread = [path.relative_to(self.folder).as_posix() for path in unread_picture_files(self.folder)]

    @property
    def names(self) -> list[str]:
        return [name for name in self._files if not self.store.sheet(name).left_out]

    def __iter__(self) -> Iterator[Picture]:
        return (Picture(self._shelf, name) for name in self.names)

    def __getitem__(self, name: str) -> Picture:
        if name not in self._files:
            raise InputError(f"{name}: is not among the pictures of {self.folder}")
        return Picture(self._shelf, name)

    @property
    def settings(self) -> Settings:
        return self.store.settings()

    def undo(self) -> Step | None:
        """Take back the latest change, of whichever picture. None if there is none."""
        with self.store.editing:
            return self.store.undo()

    def redo(self) -> Step | None:
        with self.store.editing:
            return self.store.redo()

    def rows(self) -> list[Row]:
        """What is known of each picture, without reading or counting any."""
        rows = []
        for picture in self:
            row = Row(picture.name)
            with suppress(OSError):  # counting it will say what is wrong
                if picture.known_digest():
                    row = self._noted_row(picture.name, picture.results()) or row
            rows.append(row)
        return rows

    def row(self, name: str, results: Results | None = None) -> Row:
        """Counts the picture if need be."""
        results = results or self[name].results()
        if not (row := self._noted_row(name, results)):
            tally = results.tally
            row = self._row(name, results, tally.counts, tally.found.doubt)
            self.store.set_note(f"counts {results.version}", [tally.counts, tally.found.doubt])
        return row

    def _noted_row(self, name: str, results: Results) -> Row | None:
        noted = self.store.note(f"counts {results.version}")
        return self._row(name, results, *noted) if noted and results.is_counted else None

    def _row(self, name: str, results: Results, counts: dict[str, int], doubt: str | None) -> Row:
        checked = bool(results.sheet.checked)
        return Row(name, counts, None if checked else doubt, checked, results.pixels_key)

    def add_file(self, name: str, content: IO[bytes]) -> Picture:
        """Copy a picture into the folder. If another has its name it gets a number; if it is there, it stays one."""
        given = PureWindowsPath(name).name
        stem = re.sub(r'[<>:"|?*\x00-\x1f]' if os.name == "nt" else r"[\x00-\x1f]", "_", Path(given).stem).lstrip(".")
        suffix = Path(given).suffix
        if suffix.lower() not in SUFFIXES:
            raise InputError(f"{given}: is not in a format that is read; save it as TIFF, PNG or JPEG")
        if is_result(Path(given)):
            raise InputError(f"{given}: is named as the result of a count; rename it")
        arrived = self.store.home / f".{uuid.uuid4().hex}.partial"
        try:
            with atomic(arrived) as file:
                shutil.copyfileobj(content, file)
            with self.store.editing:
                return self._take_in(arrived, stem or "picture", suffix)
        finally:
            arrived.unlink(missing_ok=True)

    def _take_in(self, arrived: Path, stem: str, suffix: str) -> Picture:
        digest = sha256(arrived)
        paths = (self.folder / f"{stem}{f' ({number})' * (number > 1)}{suffix}" for number in itertools.count(1))
        path = next(path for path in paths if not os.path.lexists(path) or (path.is_file() and sha256(path) == digest))
        is_new = not path.exists()
        if is_new:
            arrived.rename(path)
        self._files = dict.fromkeys(sorted({*self._files, path.name}, key=_natural_order))
        picture = self[path.name]
        if is_new:  # so that undoing takes it off the list
            self.store.change(None, {picture.name: replace(picture.sheet, left_out=True)})
        self.store.change("add a picture", {picture.name: replace(picture.sheet, left_out=False)})
        return picture

    def set_color(self, kind: str, color: str) -> None:
        """As `#rrggbb`, for all pictures."""
        with self.store.editing:
            settings = self.settings
            self.store.change("set a colour", {SETTINGS: replace(settings, colors=settings.colors | {kind: color})})

    def count_like(self, name: str) -> None:
        """Give a picture's examples and settings to the unchecked ones; channel and plane, to files of its ending."""
        with self.store.editing:
            model, method = self[name], self.settings.method
            sheet, others = model.sheet, {}
            if sheet.examples:
                examples = (replace(item, kind=sheet.renamed.get(item.kind, item.kind)) for item in sheet.examples)
                method = replace(method, shared=SharedExamples(name, tuple(examples), sheet.channel, sheet.z))
            for other in self:
                if other.name != name and not (theirs := other.sheet).checked:
                    is_alike = other.path.suffix.lower() == model.path.suffix.lower()
                    copied = [key for key in COUNTING_SETTINGS if is_alike or key not in ("channel", "z")]
                    others[other.name] = replace(theirs, method=None, **{key: getattr(sheet, key) for key in copied})
            self.store.change("count the others alike", {SETTINGS: replace(self.settings, method=method), **others})

    def use_weights(self, weights: str | os.PathLike[str] | None, teaching: str | None = None) -> None:
        """Count the unchecked pictures with these weights, or the shipped ones, and without shared examples."""
        method = Method() if weights is None else self._method_of(weights)
        with self.store.editing:
            sheets = {name: self.store.sheet(name) for name in self.store.names()}
            freed = {name: replace(sheet, method=None) for name, sheet in sheets.items() if not sheet.checked}
            settings = replace(self.settings, method=method, teaching=teaching)
            self.store.change("change how pictures are counted", {SETTINGS: settings, **freed})

    def _method_of(self, weights: str | os.PathLike[str]) -> Method:
        from training.networks import checkpoints
        from training.networks.loading import load_detector

        load_detector(Path(weights))  # refuses what is no detector
        path = Path(weights).absolute()
        stored = path.relative_to(self.store.home) if path.is_relative_to(self.store.home) else path
        return Method(stored.as_posix(), sha256(checkpoints.locate(path, "detector")))

    def teach(self) -> str:
        """Teach the counter from the checked pictures, and count the others with that. Gives its before and after."""
        from training.teaching.teach import teach

        if not any(picture.sheet.checked for picture in self):
            raise InputError("no picture is checked yet; correct one or two, and check them")
        out = self.store.home / "weights" / uuid.uuid4().hex[:12]
        report = str(teach([self.folder], out, weights=self._weights))
        self.use_weights(out, report)
        return report

    def export(self, out: str | os.PathLike[str], forms: Iterable[str] = (), overwrite: bool = False) -> list[str]:
        """Write the files of `repeats count --out`, with `--export` `forms`. Gives a line for each failed picture."""
        from training.project.exporting import write_counts

        pictures = {picture.path: picture for picture in self if picture.path.is_file()}
        names = {path: picture.name for path, picture in pictures.items()}
        settings = self._described(list(pictures.values()))
        return write_counts(Path(out), names, lambda path: pictures[path].measure(), settings, list(forms), overwrite)

    def _described(self, pictures: Sequence[Picture]) -> dict[str, object]:
        """For the report, and so that an export of another state is not taken for this one."""
        from training.networks import checkpoints

        method, sheets = self.settings.method, [picture.sheet for picture in pictures]
        corrected = sum(bool(sheet.corrections.added or sheet.corrections.verdicts) for sheet in sheets)
        return {
            "weights": checkpoints.locate(self.store.home / method.weights if method.weights else None, "detector"),
            "examples_from": method.shared and method.shared.picture,
            "corrected_by_hand": f"{corrected} of {len(sheets)} pictures",
            "checked_by_hand": f"{sum(bool(sheet.checked) for sheet in sheets)} of {len(sheets)} pictures",
            "project_state": fingerprint(self.settings, sheets),
        }

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"


def _natural_order(name: str) -> list[str | int]:
    """So that 2.png comes before 10.png."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name.casefold()))]
