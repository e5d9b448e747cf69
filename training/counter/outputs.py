"""The folder that counting writes, picture by picture, so that it can resume. docs/count.md describes its files."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from synthgen.common import coco
from synthgen.common.drawing import encode_picture
from synthgen.common.errors import OVERWRITE_ADVICE, InputError
from synthgen.common.files import atomic, sha256
from synthgen.common.folders import OutputFolder, ResultKind, begins_with, output_folder
from synthgen.common.label_maps import encode_labels
from synthgen.common.settings import Table, require_same
from training.common.gathering import place_of
from training.measuring.coco_forms import TrueIds, write_coco, write_cvat, write_label_studio, write_results
from training.measuring.exports import PICTURE_EXPORTS
from training.measuring.measurements import Measurements
from training.measuring.records import Record, Records
from training.measuring.regions import Named
from training.measuring.report import render_report
from training.measuring.tables import write_table

_OVERLAY, _MASK = ".overlay.jpg", ".mask.png"
_COUNTS, _OBJECTS, _REGIONS, _COCO, _REPORT = "counts.csv", "objects.csv", "regions.csv", "coco.json", "report.html"
_SETTINGS, _PICTURES = "settings.json", "pictures"  # notes
_Writer = Callable[[IO[bytes], Records], None]


class _Finished(NamedTuple):
    """The first line of a picture's note. The second holds its `Record`."""

    name: str
    place: str  # where the picture lay
    sha256: str
    summary: dict[str, Any]
    endings: list[str]


def _count_files(folder: Path, names: list[str]) -> Iterator[str]:
    """Of a folder with no record: its tables, and the overlays and masks of those they list and of `names`."""
    if begins_with(folder / _COUNTS, rb"image,(total,|region,)?group,count\r\n"):
        yield _COUNTS
    if begins_with(folder / _OBJECTS, rb"image,id,group,x,y,area,diameter,touches_edge,score,x0,y0,x1,y1(\r\n|,unit,)"):
        yield _OBJECTS
    if begins_with(folder / _REGIONS, rb"image,region,count,area,density,unit\r\n"):
        yield _REGIONS
    if begins_with(folder / _REPORT, rb"<!doctype html>\n<!-- synthgen: counting report -->"):
        yield _REPORT
    if begins_with(folder / _COCO, rb'\{"info":\{\},"(images":\[\{"id":1,"file_name"|annotations":\[)'):
        yield _COCO
        with suppress(InputError):
            names = [*names, *(image.file_name for image in coco.read_coco(folder / _COCO).images)]
    for name in names:
        if (folder / (name + _OVERLAY)).is_file() and (folder / (name + _MASK)).is_file():
            yield from (name + _OVERLAY, name + _MASK)


@contextmanager
def count_folder(path: Path, pictures: dict[Path, str], settings: Table, overwrite: bool) -> Iterator["CountFolder"]:
    """Hold `path`, and write the tables of all its pictures at the end, also after Ctrl-C.

    `settings` is whatever decides the results, by keyword. A folder made with others is refused. A `Path` among them
    stands for its file's content. `export` lists the further forms to write, and `coco_ids` is a COCO file whose ids
    the form coco-results takes.
    """
    kind = ResultKind("counts", partial(_count_files, names=list(pictures.values())), index=(_COUNTS,))
    inputs = [*pictures, *_files_among(list(settings.values()))]
    with output_folder(path, kind, inputs) as folder:
        results = CountFolder(folder, pictures, settings, overwrite)
        try:
            yield results
        except KeyboardInterrupt:
            if not folder.replacing and results.stage_tables():
                folder.add_staged()
            raise
        if results.stage_tables():
            folder.finish()


class CountFolder:
    """A picture is finished once its note is written, which is after its files. The tables are made from the notes."""

    def __init__(self, folder: OutputFolder, pictures: dict[Path, str], settings: Table, overwrite: bool) -> None:
        self._folder, self._settings = folder, settings
        self._stored_settings = {key: _stored(value) for key, value in settings.items()}
        self._exports = [form for form in PICTURE_EXPORTS if form in settings["export"]]
        self._ids = settings["coco_ids"] and TrueIds(settings["coco_ids"])
        folder.begin(self._stored_settings, overwrite)
        self._finished = self._read_notes()
        self._require_same_settings()
        # A picture keeps the name that it was first counted under, even if later inputs share another folder.
        known = {entry.place: entry.name for entry in self._finished.values()}
        self._names = {path: known.get(str(place_of(path)), name) for path, name in pictures.items()}
        self._require_own_names()
        pending = [name for name in self._names.values() if folder.replacing or name not in self._finished]
        endings = [_OVERLAY, _MASK, *(PICTURE_EXPORTS[form].ending for form in self._exports)]
        folder.require_free([*self._writers(), *(name + ending for name in pending for ending in endings)])
        for name in pending if self._ids else ():
            self._ids.image(name)

    def summary(self, path: Path, measure: Callable[[Path], Measurements]) -> dict[str, Any]:
        """A picture's `Count.summary`: as stored, or else from `measure`, whose result is then stored."""
        name, digest = self._names[path], _digest(path)
        entry = self._finished.get(name)
        is_current = entry and entry.sha256 == digest
        if entry and is_current and all((self._folder.work / (name + end)).is_file() for end in entry.endings):
            return entry.summary
        measured = measure(path)
        for group in dict.fromkeys(measured.found.groups) if self._ids else ():
            self._ids.category(group)
        if not self._finished:
            self._folder.write(self._folder.note(_SETTINGS), json.dumps(self._stored_settings).encode())
        files = {_OVERLAY: encode_picture(measured.overlay(), ".jpg"), _MASK: encode_labels(measured.found.labels)}
        files |= {PICTURE_EXPORTS[form].ending: measured.export(form) for form in self._exports}
        for ending, content in files.items():
            self._folder.write(name + ending, content)
        entry = _Finished(name, str(place_of(path)), digest, measured.found.summary(), list(files))
        record = Record.of(name, measured, with_polygons="label-studio" in self._settings["export"])
        lines = json.dumps(entry._asdict()), json.dumps(record._asdict())
        self._folder.write(self._note_name(name), "\n".join(lines).encode())
        self._finished[name] = entry
        return entry.summary

    def stage_tables(self) -> bool:
        """Write the files that cover all pictures. False if none is finished."""
        for name, write in self._writers().items() if self._finished else ():
            with atomic(self._folder.stage(name)) as file:
                write(file, self._records)
        return bool(self._finished)

    def _writers(self) -> dict[str, _Writer]:
        """By the name of the file that each writes."""
        writers: dict[str, _Writer] = {
            _COUNTS: partial(write_table, which="counts"),
            _OBJECTS: partial(write_table, which="objects"),
            _REGIONS: partial(write_table, which="regions"),
            _COCO: write_coco,
            _REPORT: self._write_report,
        }
        on_request: dict[str, tuple[str, _Writer]] = {
            "cvat": ("cvat.zip", write_cvat),
            "label-studio": ("label-studio.json", write_label_studio),
            "coco-results": ("coco-results.json", partial(write_results, ids=self._ids)),
        }
        return writers | dict(on_request[form] for form in self._settings["export"] if form in on_request)

    def _records(self) -> Iterator[Record]:
        for name in sorted(self._finished, key=lambda name: name.split("/")):
            yield Record(**json.loads((self._folder.work / self._note_name(name)).read_bytes().splitlines()[1]))

    def _write_report(self, file: IO[bytes], records: Records) -> None:
        shown = {key.replace("_", " "): _shown(value) for key, value in self._settings.items()}
        settings = {key: text for key, text in shown.items() if text}
        not_counted = [name for name in self._names.values() if name not in self._finished]
        file.write(render_report(records, lambda name: self._folder.work / (name + _OVERLAY), settings, not_counted))

    def _note_name(self, name: str) -> str:
        return self._folder.note(f"{_PICTURES}/{hashlib.sha256(os.fsencode(name)).hexdigest()[:32]}.jsonl")

    def _read_notes(self) -> dict[str, _Finished]:
        finished = {}
        for path in (self._folder.work / self._folder.note(_PICTURES)).glob("*.jsonl"):
            with path.open("rb") as file, suppress(ValueError, TypeError):  # a damaged note's picture is counted again
                entry = _Finished(**json.loads(file.readline()))
                finished[entry.name] = entry
        return finished

    def _require_same_settings(self) -> None:
        folder = self._folder
        note = folder.work / folder.note(_SETTINGS)
        if self._finished and note.exists():
            stored = json.loads(note.read_bytes())
            require_same(folder.path, stored, self._stored_settings, keywords=stored | self._stored_settings)
        elif not note.exists() and not folder.replacing and folder.has_result:
            raise InputError(f"{folder.path}: already holds counts, made with unknown settings; ", *OVERWRITE_ADVICE)

    def _require_own_names(self) -> None:
        """A picture that was changed where it lies is counted again, but none takes over the results of another."""
        holders: dict[str, Path] = {}
        for path, name in self._names.items():
            entry = self._finished.get(name)
            is_anothers = entry and entry.place != str(place_of(path)) and entry.sha256 != _digest(path)
            if is_anothers or holders.setdefault(name, path) != path:
                raise InputError(
                    f"{path}: {self._folder.path} already holds the results of another {name}; ", *OVERWRITE_ADVICE
                )


def _files_among(value: Any) -> Iterator[Path]:
    if isinstance(value, Path):
        yield value
    for item in value if isinstance(value, list | tuple) else ():
        yield from _files_among(item)


def _stored(value: Any) -> Any:
    """A setting as it is compared: with a file's content in place of its path."""
    if isinstance(value, list | tuple):
        return [_stored(item) for item in value]
    return f"content {sha256(value)[:12]}" if isinstance(value, Path) else value


def _shown(value: Any) -> str:
    """A setting as the report gives it; empty if it is not in use. Paths are cut, since reports get passed on."""
    if isinstance(value, Path):
        return f"{value.name} (SHA-256 {sha256(value)[:12]})"
    if isinstance(value, Named):
        return f"{value.name} = " * bool(value.name) + _shown(value.source)
    if isinstance(value, dict):
        return "; ".join(f"{key}: {_shown(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        separator = "; " if all(isinstance(item, list | tuple) for item in value) else ", "
        return separator.join(filter(None, map(_shown, value)))
    if value is None or isinstance(value, bool):
        return "yes" if value else ""
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _digest(path: Path) -> str:
    """Empty for a file that cannot be read, which counting it will report."""
    try:
        return sha256(path)
    except OSError:
        return ""
