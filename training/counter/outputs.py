"""The folder that counting writes, picture by picture, so that it can resume. docs/count.md describes its files."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import msgspec
import numpy as np

from synthgen.common import coco
from synthgen.common.drawing import encode_picture
from synthgen.common.errors import OVERWRITE_ADVICE, InputError
from synthgen.common.files import atomic, sha256
from synthgen.common.folders import OutputFolder, ResultKind, begins_with, output_folder
from synthgen.common.label_maps import encode_labels, measure
from synthgen.common.reading import SUFFIXES, image_files, unread_picture_files
from synthgen.common.settings import Table, require_same
from training.common.tables import csv_rows
from training.counter.result import Count
from training.networks.masks import Masks

COUNT_COLUMNS = ["image", "total", "group", "count"]
OBJECT_COLUMNS = ["image", "id", "group", "x", "y", "area", "diameter", "touches_edge", "score", "x0", "y0", "x1", "y1"]
_OVERLAY, _MASK = ".overlay.jpg", ".mask.png"
_ENDINGS = (_OVERLAY, _MASK)  # of the files that `picture_files` can give
_COUNTS, _OBJECTS, _COCO = _TABLES = "counts.csv", "objects.csv", "coco.json"
_SETTINGS, _PICTURES = "settings.json", "pictures"  # notes


def gather(inputs: list[Path]) -> tuple[dict[Path, str], list[Path]]:
    """Each picture among files and folders, once, with its name in the results; and those in formats that are not read.

    Names are relative to what the inputs have in common, so they do not change when a folder gains pictures.
    """
    found: dict[Path, Path] = {}
    left_out: list[Path] = []
    for given in inputs:
        paths = [given]
        if given.is_dir():
            paths, unread = [path for path in image_files(given) if not _is_result(path)], unread_picture_files(given)
            left_out += unread
            if not paths:
                cause = f"; {unread[0].name} is in a format that is not read" if unread else ""
                raise InputError(f"{given}: holds no pictures ({' '.join(sorted(SUFFIXES))}){cause}")
        for path in paths:
            found.setdefault(_place(path), path)
    folders = [_place(given) if given.is_dir() else _place(given).parent for given in inputs]
    return dict(zip(found.values(), relative_names(list(found), folders), strict=True)), list(dict.fromkeys(left_out))


def _place(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def relative_names(paths: Sequence[PurePath], folders: Sequence[PurePath]) -> list[str]:
    """Absolute `paths` below what the `folders` have in common. On different drives, a name begins with its drive's."""
    for root in (folders[0], *folders[0].parents):
        if all(folder.is_relative_to(root) for folder in folders):
            return [path.relative_to(root).as_posix() for path in paths]
    return ["/".join(["-".join(re.findall(r"\w+", path.anchor)), *path.parts[1:]]) for path in paths]


def _is_result(path: Path) -> bool:
    pictures = (path.name.removesuffix(ending) for ending in _ENDINGS if path.name.endswith(ending))
    return any(Path(picture).suffix.lower() in SUFFIXES for picture in pictures)


def picture_files(found: Count, settings: Table) -> dict[str, bytes]:
    """The files that stand for one picture, by the ending that they add to its name."""
    return {_OVERLAY: encode_picture(found.overlay(), ".jpg"), _MASK: encode_labels(found.labels)}


def object_rows(name: str, found: Count, pixel_size: float = 1.0) -> list[list[object]]:
    """A row of `OBJECT_COLUMNS` for each object. Centre, area and diameter are in units of `pixel_size`."""
    masks = Masks(found.labels, found.image, found.total)
    area = masks.area * pixel_size**2
    touches = ((found.boxes[:, :2] == 0) | (found.boxes[:, 2:] == found.labels.shape[::-1])).any(1)
    columns = *(masks.center * pixel_size).T, area, 2 * np.sqrt(area / np.pi), touches, found.scores, *found.boxes.T
    rows = zip(found.groups, *(column.tolist() for column in columns), strict=True)
    return [[name, number, *row] for number, row in enumerate(rows, 1)]


def _coco_objects(found: Count) -> list[dict[str, Any]]:
    """Each object's group, and the fields of its annotation that do not depend on other pictures."""
    masks = coco.encode_labels_as_rle(found.labels, found.total)
    areas = measure(found.labels, found.total)[1:, 4].tolist()
    objects = zip(found.groups, found.boxes.tolist(), found.scores.tolist(), areas, masks, strict=True)
    return [
        {
            "group": group,
            "bbox": [x0, y0, x1 - x0, y1 - y0],
            "area": area,
            "segmentation": mask,
            "score": round(score, 4),
        }
        for group, (x0, y0, x1, y1), score, area, mask in objects
    ]


class _Finished(NamedTuple):
    """The first line of a picture's note. The second holds its rows and annotations."""

    name: str
    place: str  # where the picture lay
    sha256: str
    counts: dict[str, int]
    endings: list[str]


def _count_files(folder: Path, names: list[str]) -> Iterator[str]:
    """Of a folder with no record: its tables, and the overlays and masks of those they list and of `names`."""
    if begins_with(folder / _COUNTS, rb"image,total,group,count\r\n"):
        yield _COUNTS
    if begins_with(folder / _OBJECTS, rb"image,id,group,x,y,area,diameter,touches_edge,score,x0,y0,x1,y1\r\n"):
        yield _OBJECTS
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
    stands for its file's content.
    """
    kind = ResultKind("counts", partial(_count_files, names=list(pictures.values())), index=(_COUNTS,))
    inputs = [*pictures, *(value for value in settings.values() if isinstance(value, Path))]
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
        self._stored_settings = {
            key: f"content {sha256(value)[:12]}" if isinstance(value, Path) else value
            for key, value in settings.items()
        }
        folder.begin(self._stored_settings, overwrite)
        self._finished = self._read_notes()
        self._require_same_settings()
        # A picture keeps the name that it was first counted under, even if later inputs share another folder.
        known = {entry.place: entry.name for entry in self._finished.values()}
        self._names = {path: known.get(str(_place(path)), name) for path, name in pictures.items()}
        self._require_own_names()
        pending = [name for name in self._names.values() if folder.replacing or name not in self._finished]
        folder.require_free([*_TABLES, *(name + ending for name in pending for ending in _ENDINGS)])

    def counts(self, path: Path, count: Callable[[Path], Count]) -> dict[str, int]:
        """A picture's counts: as stored, or else from `count`, whose result is then stored."""
        name, digest = self._names[path], _digest(path)
        entry = self._finished.get(name)
        is_current = entry and entry.sha256 == digest
        if entry and is_current and all((self._folder.work / (name + end)).is_file() for end in entry.endings):
            return entry.counts
        found = count(path)
        if not self._finished:
            self._folder.write(self._folder.note(_SETTINGS), json.dumps(self._stored_settings).encode())
        files = picture_files(found, self._settings)
        for ending, content in files.items():
            self._folder.write(name + ending, content)
        entry = _Finished(name, str(_place(path)), digest, found.counts, list(files))
        height, width = found.labels.shape
        rows = object_rows(name, found, self._settings["pixel_size"])
        details = {"width": width, "height": height, "rows": rows, "objects": _coco_objects(found)}
        self._folder.write(self._note_name(name), f"{json.dumps(entry._asdict())}\n{json.dumps(details)}".encode())
        self._finished[name] = entry
        return found.counts

    def stage_tables(self) -> bool:
        """Picture by picture, so that memory does not grow with their number. False if none is finished."""
        entries = sorted(self._finished.values(), key=lambda entry: entry.name.split("/"))
        if not entries:
            return False
        images, number = [], 0
        categories: dict[str, int] = {}
        stage = self._folder.stage
        with atomic(stage(_COUNTS)) as counts, atomic(stage(_OBJECTS)) as objects, atomic(stage(_COCO)) as annotations:
            counts.write(csv_rows([COUNT_COLUMNS]))
            objects.write(csv_rows([OBJECT_COLUMNS]))
            annotations.write(b'{"info":{},"annotations":[')
            for image_id, entry in enumerate(entries, 1):
                details = json.loads((self._folder.work / self._note_name(entry.name)).read_bytes().splitlines()[1])
                total = sum(entry.counts.values())
                counts.write(csv_rows([entry.name, total, *group] for group in entry.counts.items() or [("", 0)]))
                objects.write(csv_rows(details["rows"]))
                size = {side: details[side] for side in ("width", "height")}
                images.append({"id": image_id, "file_name": entry.name.encode(errors="replace").decode(), **size})
                for fields in details["objects"]:
                    number += 1
                    category = categories.setdefault(fields.pop("group"), len(categories) + 1)
                    annotation = coco.annotation(number, image_id, category, **fields)
                    annotations.write((b"," if number > 1 else b"") + msgspec.json.encode(annotation))
            named = [{"id": category, "name": name} for name, category in categories.items()]
            annotations.write(b"]," + json.dumps({"images": images, "categories": named}).encode().removeprefix(b"{"))
        return True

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
            is_anothers = entry and entry.place != str(_place(path)) and entry.sha256 != _digest(path)
            if is_anothers or holders.setdefault(name, path) != path:
                raise InputError(
                    f"{path}: {self._folder.path} already holds the results of another {name}; ", *OVERWRITE_ADVICE
                )


def _digest(path: Path) -> str:
    """Empty for a file that cannot be read, which counting it will report."""
    try:
        return sha256(path)
    except OSError:
        return ""
