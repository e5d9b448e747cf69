"""Finding the picture that each label file belongs to, by their names and folders."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from synthgen.common.errors import InputError


class Naming(NamedTuple):
    """How one form of label file is told from other files."""

    folders: str  # a pattern for the name of a folder of them
    ending: str  # a pattern for what their names add to the picture's

    def holds(self, relative: Path) -> bool:
        """Whether the file lies in such a folder."""
        return self.folder_depth(relative) is not None

    def folder_depth(self, relative: Path) -> int | None:
        depths = [depth for depth, part in enumerate(relative.parts[:-1]) if re.fullmatch(self.folders, part, re.I)]
        return depths[-1] if depths else None

    def picture_name(self, path: Path) -> str:
        return re.sub(f"(?:{self.ending})$", "", path.stem, flags=re.I)


class Pair(NamedTuple):
    picture: Path | None  # None if there is none
    labels: Path
    kind: str | None  # the name of its own subfolder in a folder of labels, as in masks/KIND/a.png


def pairs(root: Path, label_files: Iterable[Path], pictures: Sequence[Path], naming: Naming) -> list[Pair]:
    """Among pictures of one name, a label file gets the one whose folders are most like its own."""
    by_name: dict[str, list[Path]] = defaultdict(list)
    for path in pictures:
        # VGG's cells are NNNcell.png beside NNNdots.png.
        for name in {path.name, path.stem, re.sub(r"[_-]?cells?$", "", path.stem)}:
            by_name[name].append(path)
    found = []
    for file in label_files:
        relative = file.relative_to(root)
        candidates = by_name.get(file.stem) or by_name.get(naming.picture_name(file)) or []
        picture = _nearest(file, candidates, {file.stem, naming.picture_name(file)}) if candidates else None
        depth, folder = naming.folder_depth(relative), relative.parent.name
        is_kind = depth is not None and depth < len(relative.parts) - 2
        is_shared = picture is not None and folder in picture.relative_to(root).parts  # such as a split's
        found.append(Pair(picture, file, folder if is_kind and not is_shared else None))
    return found


def _nearest(file: Path, candidates: list[Path], names: set[str]) -> Path:
    def likeness(picture: Path) -> tuple[int, bool]:
        return len(set(picture.parent.parts) & set(file.parent.parts)), picture.stem in names

    best, *others = sorted(candidates, key=likeness, reverse=True)
    if others and likeness(others[0]) == likeness(best):
        raise InputError(f"{file}: could belong to {best} or to {others[0]}; rename one of them")
    return best
