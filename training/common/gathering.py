"""The pictures among the files and folders that a user names."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from synthgen.common.errors import InputError
from synthgen.common.reading import SUFFIXES, image_files, unread_picture_files

_RESULT_ENDINGS = (".overlay.jpg", ".mask.png", ".labels.tif")  # of the pictures that counting writes


def gather(inputs: list[Path], passed_over: Sequence[Path] = ()) -> tuple[dict[Path, str], list[Path]]:
    """Each picture among files and folders, once, with its name in the results; and those in formats that are not read.

    Names are relative to what the inputs have in common, so they do not change when a folder gains pictures.
    A folder's earlier results are not among its pictures, nor are the files in `passed_over`.
    """
    others = {path.resolve() for path in passed_over}
    found: dict[Path, Path] = {}
    left_out: list[Path] = []
    for given in inputs:
        paths = [given]
        if given.is_dir():
            paths = [path for path in image_files(given) if not is_result(path) and path.resolve() not in others]
            unread = unread_picture_files(given)
            left_out += unread
            if not paths:
                cause = f"; {unread[0].name} is in a format that is not read" if unread else ""
                raise InputError(f"{given}: holds no pictures ({' '.join(sorted(SUFFIXES))}){cause}")
        for path in paths:
            found.setdefault(place_of(path), path)
    folders = [place_of(given) if given.is_dir() else place_of(given).parent for given in inputs]
    return dict(zip(found.values(), relative_names(list(found), folders), strict=True)), list(dict.fromkeys(left_out))


def place_of(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def relative_names(paths: Sequence[PurePath], folders: Sequence[PurePath]) -> list[str]:
    """Absolute `paths` below what the `folders` have in common. On different drives, a name begins with its drive's."""
    for root in (folders[0], *folders[0].parents):
        if all(folder.is_relative_to(root) for folder in folders):
            return [path.relative_to(root).as_posix() for path in paths]
    return ["/".join(["-".join(re.findall(r"\w+", path.anchor)), *path.parts[1:]]) for path in paths]


def is_result(path: Path) -> bool:
    pictures = (path.name.removesuffix(ending) for ending in _RESULT_ENDINGS if path.name.endswith(ending))
    return any(Path(picture).suffix.lower() in SUFFIXES for picture in pictures)
