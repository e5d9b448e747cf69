"""Running the counter for a project, and keeping its candidates so that deciding again needs no network."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from synthgen.common.errors import InputError
from synthgen.common.files import write_atomic
from synthgen.common.reading import read_rgb
from training.annotations.documents import Corrections, Example, Method, Outlines, Sheet
from training.annotations.outlines import outline_of
from training.annotations.tally import Tally
from training.counter.candidates import Candidates, Mark
from training.counter.counting import Counter
from training.counter.doubt import Doubts
from training.counter.result import Count, Search
from training.detecting.detections import Detections
from training.measuring.counted import object_masks


class _Header(msgspec.Struct):
    names: list[str | None]
    search: Any


def counter_for(sheet: Sheet, method: Method, home: Path) -> Counter:
    """A picture's own examples come before the project's."""
    weights = home / method.weights if method.weights else None
    if sheet.examples or not (shared := method.shared):
        return Counter(_by_kind(sheet.examples), weights=weights, size=sheet.size)
    shown = read_rgb(home.parent / shared.picture, shared.channel, shared.z)
    return Counter(_by_kind(shared.examples), shown, weights=weights, size=sheet.size)


def _by_kind(examples: tuple[Example, ...]) -> dict[str, list[tuple[float, ...]]]:
    kinds = dict.fromkeys(example.kind for example in examples)
    return {kind: [example.place for example in examples if example.kind == kind] for kind in kinds}


def save_search(path: Path, count: Count) -> None:
    candidates = count.candidates
    arrays = {f"found.{name}": array for name, array in _arrays(candidates.found).items()} | _arrays(candidates)
    arrays["found.masks"] = arrays["found.masks"].astype(np.float16)
    header = msgspec.json.encode(_Header(candidates.names, replace(count.search, count_at=None)))
    path.parent.mkdir(exist_ok=True)
    write_atomic(path, safetensors.numpy.save(arrays | {"header": np.frombuffer(header, np.uint8)}))


def load_search(path: Path) -> tuple[Candidates, Search]:
    try:
        arrays = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError:
        raise InputError(f"{path}: is damaged; delete it, and the picture is counted again") from None
    header = msgspec.json.decode(arrays.pop("header").tobytes(), type=_Header)
    arrays["found.masks"] = arrays["found.masks"].astype(np.float32)
    found = Detections(*(arrays.pop(f"found.{field.name}") for field in fields(Detections)))
    stored = header.search
    doubts = msgspec.convert(stored["doubts"], Doubts)
    search = Search(**stored | {"doubts": doubts, "other_sizes": tuple(stored["other_sizes"])})
    return Candidates(found, header.names, **arrays), search


def _arrays(parallel: Candidates | Detections) -> dict[str, np.ndarray]:
    values = {field.name: getattr(parallel, field.name) for field in fields(parallel)}
    return {name: np.ascontiguousarray(value) for name, value in values.items() if isinstance(value, np.ndarray)}


def decide(pixels: np.ndarray, candidates: Candidates, search: Search, sheet: Sheet) -> Outlines:
    """The counter's objects at the sheet's sensitivity and granularity, and in the light of its lessons."""
    count = Count.of(pixels, candidates, search, sheet.granularity, sheet.sensitivity)
    if sheet.lessons.added or sheet.lessons.verdicts:
        count = _with_lessons(count, sheet).learn()
    return _outlines(count)


def _outlines(count: Count) -> Outlines:
    """Without the objects that the user added, which the sheet holds."""
    rows = zip(object_masks(count), count.groups, count.scores, count.chosen.tolist(), count.by_user, strict=True)
    objects = [outline_of(*patch, kind, score, index) for patch, kind, score, index, by_user in rows if not by_user]
    height, width = count.image.shape[:2]
    return Outlines(height, width, count.names, objects, count.doubt, count.other_sizes)


def _with_lessons(count: Count, sheet: Sheet) -> Count:
    before = Tally(_outlines(count), Sheet(corrections=Corrections(verdicts=sheet.lessons.verdicts)))
    standing = np.array([kind is not None for kind in before.kinds[: count.total]], bool)
    candidates = count.candidates
    for index in count.chosen[~standing]:
        candidates = candidates.decided(index, Mark.REMOVED, count.chosen)
    count = replace(
        count, candidates=candidates, chosen=count.chosen[standing], group_numbers=count.group_numbers[standing]
    )
    counters_names = {new: old for old, new in sheet.renamed.items()}
    for added in sheet.lessons.added:
        kind = added.outline.kind
        count = count.add(*added.outline.anchor, kind if kind in count.names else counters_names.get(kind, kind))
    return count
