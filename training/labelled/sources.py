"""Telling what form a folder's labels have, and reading several folders as one set."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from synthgen.common import coco
from synthgen.common.errors import InputError
from synthgen.common.rasters.planes import Plane
from training.labelled.from_coco import read_coco_file
from training.labelled.from_pictures import read_label_pictures
from training.labelled.from_project import is_project, read_project
from training.labelled.from_shards import read_shards
from training.labelled.from_yolo import read_yolo
from training.labelled.pictures import LabelledPicture, Reading

PARTIAL_LIST = "partial.txt"


class LabelledSet(NamedTuple):
    pictures: list[LabelledPicture]
    kinds: list[str]  # of all objects, in the order of their first appearance
    notes: list[str]  # lines for the user, on what was passed over


def read_labelled(
    sources: Iterable[str | os.PathLike[str]], channel: int | None = None, z: Plane = None
) -> LabelledSet:
    """Each source is a labelled folder, a COCO file or a synthgen dataset. `channel` and `z` are as in counting."""
    reading = Reading(channel, z, [])
    pictures: dict[str, LabelledPicture] = {}
    for source in {Path(source).resolve(): Path(source) for source in sources}.values():
        found = _read_source(source, reading)
        known_kinds = frozenset(kind for picture in found for kind in picture.kinds)
        if not known_kinds:
            raise InputError(f"{source}: has no labelled objects")
        for picture in found:
            # The same picture twice could be taught from and also held out.
            place = str(picture.path.resolve()) if picture.path else picture.name
            if place in pictures:
                raise InputError(f"{picture.name}: has two sets of labels, the second in {source}; keep one")
            pictures[place] = replace(picture, known_kinds=known_kinds)
    if not pictures:
        raise InputError("no labelled folder is given")
    kinds = dict.fromkeys(kind for picture in pictures.values() for kind in picture.kinds)
    return LabelledSet(list(pictures.values()), list(kinds), reading.notes)


def _read_source(source: Path, reading: Reading) -> list[LabelledPicture]:
    if not source.exists():
        raise InputError(f"{source}: no such folder")
    if (source / "manifest.json").is_file():
        return list(read_shards(source))
    if is_project(source) and (checked := list(read_project(source, reading.notes))):
        return checked
    folder = source if source.is_dir() else source.parent
    pictures = _with_partial_list(folder / PARTIAL_LIST, _read_files(source, reading))
    # Tools also export the pictures that nobody has got to yet, whose objects must not be learnt as background.
    if untouched := [picture for picture in pictures if not picture.kinds and picture.complete is None]:
        reading.notes.append(f"{source}: {len(untouched)} pictures have no labels and are left out")
    return [picture for picture in pictures if picture.kinds or picture.complete]


def _read_files(source: Path, reading: Reading) -> list[LabelledPicture]:
    """COCO files come first, then YOLO's, then label pictures."""
    if source.is_file():
        is_yaml = source.suffix.lower() in (".yaml", ".yml")
        return list(read_yolo(source.parent, reading) if is_yaml else read_coco_file(source, reading))
    json_files = [file for folder in coco.subsets(source) or [source] for file in coco.json_files(folder)]
    # Other exports have JSON files too, such as Label Studio's notes.json.
    coco_files = [file for file in json_files if b'"annotations"' in file.read_bytes()]
    pictures = [picture for file in coco_files for picture in read_coco_file(file, reading)]
    if not coco_files:
        pictures = list(read_yolo(source, reading)) or list(read_label_pictures(source, reading))
    if not pictures and not coco_files:
        if is_project(source):
            raise InputError(f"{source}: none of its pictures is checked; check some on the page first")
        for file in json_files:
            coco.read_coco(file)  # says what is wrong with it
        raise InputError(
            f"{source}: has no labels; expected a COCO JSON file, YOLO's labels/, masks/, dots/ or a synthgen dataset"
        )
    return pictures


def _with_partial_list(path: Path, pictures: list[LabelledPicture]) -> list[LabelledPicture]:
    """In the pictures that the file lists, by name or by a pattern such as `*`, nothing is known to be background."""
    if not path.is_file():
        return pictures
    listed: set[LabelledPicture] = set()
    for line in filter(None, map(str.strip, path.read_text(encoding="utf-8-sig", errors="replace").splitlines())):
        matches = {picture for picture in pictures if _is_meant(picture, line.strip('"'))}
        if not matches:
            raise InputError(f"{path}: lists {line!r}, which is not among the labelled pictures")
        listed |= matches
    if not listed:
        raise InputError(f"{path}: is empty; list the partly labelled pictures in it, or write * for all")
    return [_partly_labelled(picture) if picture in listed else picture for picture in pictures]


def _is_meant(picture: LabelledPicture, line: str) -> bool:
    """As Windows reads paths, so that either slash and either case will do."""
    path = PureWindowsPath(picture.name)
    return line in (path.name, path.stem) or (bool(PureWindowsPath(line).parts) and path.match(line))


def _partly_labelled(picture: LabelledPicture) -> LabelledPicture:
    return replace(picture, complete=partial(np.zeros, picture.frame, bool)) if picture.kinds else picture
