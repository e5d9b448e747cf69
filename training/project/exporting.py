"""A project's corrected objects, measured and written as `repeats count --out` writes them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from synthgen.common.drawing import outline_groups
from synthgen.common.errors import InputError, Keyword
from synthgen.common.label_maps import measure
from training.annotations.documents import Scale
from training.counter.outputs import count_folder
from training.measuring.exports import PICTURE_EXPORTS
from training.measuring.measurements import Measurements, Measurer
from training.project.results import Results

FORMS = (*PICTURE_EXPORTS, "cvat", "label-studio", "coco-results")


@dataclass(frozen=True, eq=False)
class _Corrected:
    """A tally, in the form that measuring takes: see `training.measuring.counted.Counted`."""

    image: np.ndarray
    labels: np.ndarray
    names: list[str]
    groups: list[str]
    scores: np.ndarray
    by_user: np.ndarray
    doubt: str | None

    @property
    def counts(self) -> dict[str, int]:
        numbers = Counter(self.groups)
        return {name: numbers[name] for name in self.names}

    @cached_property
    def boxes(self) -> np.ndarray:
        return measure(self.labels, len(self.groups))[1:, :4].astype(float)

    def summary(self) -> dict[str, Any]:
        return {"total": len(self.groups), "counts": self.counts}

    def overlay(self) -> np.ndarray:
        return outline_groups(self.image, self.labels, [self.names.index(group) for group in self.groups])

    def only(self, kept: np.ndarray) -> "_Corrected":
        labels = np.append(0, np.cumsum(kept) * kept).astype(np.int32)[self.labels]
        groups = [group for group, is_kept in zip(self.groups, kept, strict=True) if is_kept]
        return replace(self, labels=labels, groups=groups, scores=self.scores[kept], by_user=self.by_user[kept])


def measure_picture(path: Path, results: Results, scale: Scale | None) -> Measurements:
    tally, sheet = results.tally, results.sheet
    corrected = _Corrected(
        results.pixels,
        tally.labels(),
        tally.names,
        [str(tally.kinds[index]) for index in tally.standing],
        np.array([tally.objects[index].score for index in tally.standing]),
        np.array(tally.standing, int) >= len(tally.found.objects),
        None if sheet.checked else tally.found.doubt,
    )
    measurer = Measurer(scale.pixel_size, scale.unit) if scale else Measurer()
    measurer.regions = tally.regions
    return measurer(corrected, path, sheet.channel, sheet.z)


def write_counts(
    out: Path,
    pictures: Mapping[Path, str],
    measured: Callable[[Path], Measurements],
    settings: dict[str, Any],
    forms: Sequence[str],
    overwrite: bool,
) -> list[str]:
    """Gives a line for each picture that could not be counted."""
    if unknown := set(forms) - set(FORMS):
        raise InputError(Keyword("forms"), f" {min(unknown)!r}: choose from {', '.join(FORMS)}")
    problems = []
    with count_folder(out, dict(pictures), settings | {"export": list(forms), "coco_ids": None}, overwrite) as folder:
        for path in pictures:
            try:
                folder.summary(path, measured)
            except InputError as error:
                problems.append(str(error))
    if len(problems) == len(pictures):
        raise InputError(problems[0] if problems else "the project has no pictures")
    return problems
