"""Telling the pictures that this program wrote from the user's, when results lie inside a source folder.

A contact sheet, overlay or mask used as a background would put unlabelled objects into a dataset.
"""

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from synthgen.common.reading import SUFFIXES

_PICTURE = "(?:" + "|".join(re.escape(suffix) for suffix in SUFFIXES) + ")"
_SAMPLE = r"[a-z0-9_]+_\d{9}"

# For each kind of result folder: the file that marks it, and the paths of its pictures. None is no marker needed.
_RESULTS: list[tuple[str | None, str]] = [
    ("manifest.json", r"preview(-\w+)?\.png"),
    ("scene.json", r"(photo|photo\.mask|reconstruction|decomposition)\.png"),
    ("scene.json", r"(prototypes|pictures)/\d+(-strip|-sharp)?\.png"),
    ("metrics.json", rf"([^/]+/)?(.+{_PICTURE}|{_SAMPLE})\.(jpg|prototype\.png)"),
    ("cut.json", r"sheet(-\d+)?\.png"),
    ("data.yaml", rf"images/\w+/{_SAMPLE}\.(jpg|png)"),
    ("annotations", rf"\w+/{_SAMPLE}\.(jpg|png)"),
    (None, rf".+{_PICTURE}\.(overlay\.jpg|mask\.png|labels\.tif)"),
]
_CUTOUTS = [("scene.json", r"objects/[^/]+/\d+\.png"), ("cut.json", r"objects/[^/]+/[^/]+\.png")]
_DEEPEST = 3  # folders above a picture at which its result folder may begin


def without_results(files: list[Path], keep_cutouts: bool) -> list[Path]:
    """`files` less the results of this program. Those in `objects/` are made for use as cut-outs, and may be kept."""
    results = _RESULTS if keep_cutouts else [*_RESULTS, *_CUTOUTS]
    exists = cache(Path.exists)
    return [path for path in files if not _is_result(path.absolute(), results, exists)]


def _is_result(path: Path, results: list[tuple[str | None, str]], exists: Callable[[Path], bool]) -> bool:
    for folder in path.parents[:_DEEPEST]:
        relative = path.relative_to(folder).as_posix()
        for marker, pattern in results:
            if re.fullmatch(pattern, relative, re.IGNORECASE) and (marker is None or exists(folder / marker)):
                return True
    return False
