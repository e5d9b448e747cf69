"""Which files of a folder are an evaluation's."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from synthgen.common.folders import ResultKind, begins_with

METRICS_FILE, ABLATIONS_FILE = "metrics.json", "ablations.json"


class _Row(msgspec.Struct):
    image: str | None = None


class _Figures(msgspec.Struct):
    images: int
    rows: list[_Row]


def _evaluation_files(folder: Path) -> Iterator[str]:
    with suppress(OSError, ValueError):
        # With Python's reader, since a figure may be NaN.
        figures = msgspec.convert(json.loads((folder / METRICS_FILE).read_bytes()), _Figures)
        yield METRICS_FILE
        yield from (f"{row.image}.jpg" for row in figures.rows if row.image)
    if not begins_with(folder / ABLATIONS_FILE, rb'\[\{"data":'):
        return
    yield ABLATIONS_FILE
    if begins_with(folder / METRICS_FILE, rb'\{\s*"full model":'):
        yield METRICS_FILE
    with suppress(ValueError):
        _, done = msgspec.json.decode((folder / ABLATIONS_FILE).read_bytes(), type=tuple[Any, dict[str, dict]])
        for row, images in done.items():
            for ending in (".jpg", ".prototype.png"):
                yield from (f"{row.replace(' ', '-')}/{image}{ending}" for image in images)


EVALUATION = ResultKind("evaluation", _evaluation_files, index=(METRICS_FILE,))
