"""The folder that `repeats cut` writes, as a source: its index, and how its pictures are divided among splits."""

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import msgspec

from synthgen.common.errors import InputError
from synthgen.common.swaps import settle

FORMAT_VERSION = 1
INDEX, OBJECTS, BACKGROUNDS = "cut.json", "objects", "backgrounds"
TRAIN, VAL, TEST, SHARED = 0, 7, 8, -1  # as places in the round by which `pools` divides any source


class Cutout(msgspec.Struct):
    file: str
    box: tuple[int, int, int, int]  # x0, y0, x1, y1 of the file in its photo, in pixels
    doubt: str = ""


class CutPhoto(msgspec.Struct):
    name: str
    width: int
    height: int
    cutouts: list[Cutout]
    background: str


class CutIndex(msgspec.Struct):
    format_version: int
    photos: list[CutPhoto]

    def photos_of(self, files: Iterable[str]) -> list[str]:
        """The photo that each file comes from. One that is not listed stands for itself."""
        origins = {cutout.file: photo.name for photo in self.photos for cutout in photo.cutouts}
        origins |= {photo.background: photo.name for photo in self.photos}
        return [origins.get(file, file) for file in files]


class _Versioned(msgspec.Struct):
    format_version: int


def is_cut_folder(folder: Path) -> bool:
    settle(folder)
    return (folder / INDEX).is_file()


def read_index(folder: Path) -> CutIndex:
    path = folder / INDEX
    try:
        text = path.read_text(encoding="utf-8-sig")
        if (version := msgspec.json.decode(text, type=_Versioned).format_version) > FORMAT_VERSION:
            raise InputError(f"{path}: has format version {version}; upgrade synthgen-vision to read it")
        return msgspec.json.decode(text, type=CutIndex)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: is damaged: {error}") from None


def divide(kinds: Sequence[Hashable], photos: Sequence[str]) -> list[int]:
    """The split of each picture, given its kind and the photo that it comes from.

    Every kind must be in every split, so each is divided by itself: a tenth, at least one, goes to val and to test.
    That is by photo where it has three, else by picture, and a kind with under three pictures is SHARED.
    """
    members = defaultdict(list)
    for index, kind in enumerate(kinds):
        members[kind].append(index)
    splits = [SHARED] * len(kinds)
    for indices in members.values():
        by_photo = len({photos[index] for index in indices}) >= 3
        units = [photos[index] if by_photo else f"{photos[index]} {place}" for place, index in enumerate(indices)]
        order = sorted(set(units), key=lambda unit: hashlib.sha256(unit.encode()).digest())
        if len(order) >= 3:
            held = max(len(order) // 10, 1)
            split_of = dict.fromkeys(order[:held], VAL) | dict.fromkeys(order[held : 2 * held], TEST)
            for index, unit in zip(indices, units, strict=True):
                splits[index] = split_of.get(unit, TRAIN)
    return splits
