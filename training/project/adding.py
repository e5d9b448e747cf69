"""The outline and kind of an object that the user adds. Only its neighbourhood is looked at, so that it is quick."""

from collections import Counter
from dataclasses import fields, replace

import numpy as np

from training.annotations.documents import Added, Outline, Pixel
from training.annotations.outlines import mask_of, outline_of
from training.annotations.tally import Tally
from training.counter.candidates import Candidates
from training.counter.result import Count, Search
from training.detecting.detections import windows
from training.project.results import Results

_NEAREST = 300  # candidates
_FELLOWS = 40  # of each kind, however far away


def added_at(pixel: Pixel, kind: str | None, tally: Tally, candidates: Candidates, search: Search) -> Added:
    """With no `kind`, it joins the one that it looks most like."""
    count = _around(pixel, tally, candidates, search).add(*pixel, kind)
    new = count.detections[[count.total - 1]]
    frame = [tally.found.width, tally.found.height] * 2
    box = np.rint(windows(new.boxes)[0]).astype(int)
    box = np.concatenate([np.minimum(box[:2], pixel), np.maximum(box[2:], np.add(pixel, 1))]).clip(0, frame)
    corner, (width, height) = box[:2], box[2:] - box[:2]
    x, y = (pixel - corner).tolist()
    mask = new.moved(np.ones(2), -corner).paint(height, width, {0: (x, y)}) > 0

    under = tally.index_at(pixel)
    for index in [*tally.locator.touching(box.tolist()), *range(len(tally.found.objects), len(tally.objects))]:
        if tally.kinds[index]:
            _yield_to(tally.objects[index], mask, corner, pixel if index == under else None)
    mask[y, x] = True
    return Added(outline_of(mask, corner, count.groups[-1], 1.0), beside=under is not None)


def own_kind(pixel: Pixel, results: Results) -> str | None:
    """The kind of what is at a pixel, where the standing objects cannot tell: it may be struck, or not sought."""
    tally, everything = results.tally, results.without_examples()
    with_struck = tally.with_struck()
    if (index := with_struck.index_at(pixel)) is not None:
        return with_struck.kinds[index]
    if (results.sheet.examples or results.method.shared) and everything.is_counted:
        return _fellows_kind(pixel, tally, everything.tally)
    if with_struck.names != tally.names:
        return added_at(pixel, None, with_struck, *results.search()).outline.kind
    return None


def _fellows_kind(pixel: Pixel, tally: Tally, everything: Tally) -> str | None:
    """Where examples narrow a count, the kind of what is at a pixel, by the count of `everything` that repeats.

    That is the kind that its fellows have now or, if they are not counted, their group's name.
    """
    if (index := everything.index_at(pixel)) is None:
        return None
    group = everything.kinds[index]
    fellows = [outline for outline, kind in zip(everything.objects, everything.kinds, strict=True) if kind == group]
    counted = (tally.index_at(outline.anchor) for outline in fellows[:_FELLOWS])
    kinds = Counter(tally.kinds[index] for index in counted if index is not None)
    return kinds.most_common(1)[0][0] if kinds else group


def _around(pixel: Pixel, tally: Tally, candidates: Candidates, search: Search) -> Count:
    """A count of the nearest candidates, and of some objects of each kind, under their present names."""
    numbers = np.full(len(candidates.found), -1)
    number_of = {name: number for number, name in enumerate(tally.names)}
    for outline, kind in zip(tally.found.objects, tally.kinds, strict=False):
        if kind and outline.candidate < len(numbers):
            numbers[outline.candidate] = number_of[kind]
    order = np.argsort(np.linalg.norm(candidates.found.centers - pixel, axis=1))
    fellows = [order[numbers[order] == number][:_FELLOWS] for number in number_of.values()]
    near = np.unique(np.concatenate([order[:_NEAREST], *fellows]))
    parallel = (field.name for field in fields(candidates) if field.name != "names")
    few = replace(candidates, **{name: getattr(candidates, name)[near] for name in parallel})
    chosen = np.flatnonzero(numbers[near] >= 0)
    blank = np.broadcast_to(np.uint8(0), (tally.found.height, tally.found.width, 3))  # adding needs only its size
    return Count(blank, tally.names, few, chosen, numbers[near][chosen], search)


def _yield_to(other: Outline, mask: np.ndarray, corner: np.ndarray, click: Pixel | None) -> None:
    """Take another object's pixels out of `mask`. If the `click` was on it, only those nearer to its own middle."""
    left, top, right, bottom = np.subtract(other.box, np.tile(corner, 2))
    if right <= 0 or bottom <= 0 or left >= mask.shape[1] or top >= mask.shape[0]:
        return
    places = np.argwhere(mask_of(other))[:, ::-1] + other.box[:2]
    if click is not None:
        places = places[np.linalg.norm(places - other.anchor, axis=1) <= np.linalg.norm(places - click, axis=1)]
    places -= corner
    columns, rows = places[((places >= 0) & (places < mask.shape[::-1])).all(1)].T
    mask[rows, columns] = False
