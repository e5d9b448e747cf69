"""What counting gives back, and the ways to change it without detecting again."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np

from synthgen.common.drawing import outline_groups
from synthgen.common.errors import InputError, Keyword
from training.common.inputs import UNNAMED
from training.counter import corrections
from training.counter.candidates import Candidates, Mark
from training.counter.doubt import Doubts
from training.counter.grouping import DEFAULT_GRANULARITY, regrouped
from training.detecting.detections import Detections
from training.measuring.edges import snap_to_edges

DEFAULT_SENSITIVITY = 0.5
_ADDED_STRENGTH = 3  # a user's object claims contested pixels this much more strongly


@dataclass(frozen=True)
class Search:
    """What is known of the search itself. It stays the same through regrouping and corrections."""

    size: float  # pixels across, of the objects that were looked for
    doubts: Doubts = field(default_factory=Doubts)
    other_sizes: tuple[float, ...] = ()  # at which other things repeat
    count_at: "Callable[[float], Count] | None" = None  # counts the picture at one of them


@dataclass(frozen=True, eq=False)
class Count:
    """The counted objects of a picture. Each method returns a new result, and leaves this one as it is."""

    image: np.ndarray  # (H, W, 3) uint8, as displayed
    names: list[str]  # of the groups, the most prominent first
    candidates: Candidates
    chosen: np.ndarray  # (total,) indices of the counted candidates
    group_numbers: np.ndarray  # (total,) indices into `names`
    search: Search
    granularity: float = DEFAULT_GRANULARITY
    sensitivity: float = DEFAULT_SENSITIVITY
    painted: np.ndarray | None = None  # the `labels`, where they are given and not painted from the masks

    @classmethod
    def of(
        cls,
        image: np.ndarray,
        candidates: Candidates,
        search: Search,
        granularity: float = DEFAULT_GRANULARITY,
        sensitivity: float = DEFAULT_SENSITIVITY,
    ) -> "Count":
        """Choose among the candidates, and group the chosen."""
        require_share("granularity", granularity)
        require_share("sensitivity", sensitivity)
        chosen = candidates.chosen(1 - sensitivity)
        groups, names = _grouped(candidates.found[chosen], candidates.names, granularity)
        order = np.lexsort((-candidates.found.scores[chosen], groups))
        return cls(image, names, candidates, chosen[order], groups[order], search, granularity, sensitivity)

    @property
    def total(self) -> int:
        return len(self.chosen)

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(self.names, np.bincount(self.group_numbers, minlength=len(self.names)).tolist(), strict=True))

    @property
    def groups(self) -> list[str]:
        return [self.names[number] for number in self.group_numbers]

    @property
    def scores(self) -> np.ndarray:
        """(total,) the probability that each object is one of its kind."""
        return self.candidates.found.scores[self.chosen]

    @property
    def by_user(self) -> np.ndarray:
        """(total,) bool: the objects that were added with `add`."""
        return self.candidates.marks[self.chosen] == Mark.ADDED

    @cached_property
    def detections(self) -> Detections:
        """The counted objects; their `kinds` index `names`."""
        return replace(self.candidates.found[self.chosen], kinds=self.group_numbers)

    @cached_property
    def boxes(self) -> np.ndarray:
        """(total, 4) x0, y0, x1, y1: the tight boxes of `labels`."""
        from synthgen.common.label_maps import measure  # a command that prints only the counts need not start Numba

        return measure(self.labels, self.total)[1:, :4].astype(float)

    @cached_property
    def labels(self) -> np.ndarray:
        """(H, W): 0 is the ground, and object i is i + 1."""
        if self.painted is not None:
            return self.painted
        found, kinds = self.detections, self.candidates.found.kinds[self.chosen]
        # A small kind claims pixels more strongly than a large one, or a cell would hide its nucleus.
        mean_areas = np.bincount(kinds, found.areas) / np.bincount(kinds).clip(1)
        strengths = np.where(self.by_user, _ADDED_STRENGTH, 1) / mean_areas[kinds]
        found = replace(found, masks=found.masks * strengths.astype(np.float32)[:, None, None])
        added = sorted(np.flatnonzero(self.by_user).tolist(), key=lambda index: self.chosen[index])
        pins = {index: tuple(self.candidates.clicks[self.chosen[index]]) for index in added}
        height, width = self.image.shape[:2]
        return snap_to_edges(found.paint(height, width, pins), self.image, settled={index + 1 for index in added})

    def overlay(self) -> np.ndarray:
        """(H, W, 3) uint8: the objects outlined by group, with a cross on each that the user added."""
        picture = outline_groups(self.image, self.labels, self.group_numbers)
        for index in self.chosen[self.by_user]:
            side = max(round(self.candidates.found[[index]].sizes[0] / 2), 5)
            click = self.candidates.clicks[index].tolist()
            cv2.drawMarker(picture, click, (255, 255, 255), cv2.MARKER_CROSS, side, max(side // 10, 1))
        return picture

    @cached_property
    def doubt(self) -> str | None:
        """Why this count may be far off and what to try, or None."""
        return self.search.doubts.explain(self.candidates, self.chosen)

    @property
    def other_sizes(self) -> tuple[float, ...]:
        """The `size` that gives each of the `alternatives`."""
        return self.search.other_sizes

    @cached_property
    def alternatives(self) -> list["Count"]:
        """Whole results at clearly different scales, such as these cells' nuclei. Counted when first asked for."""
        count_at = self.search.count_at
        return [other for size in self.other_sizes if count_at and (other := count_at(size)).total]

    def summary(self) -> dict[str, Any]:
        """For JSON: `total` and `counts`, then `doubt` and `other_sizes` if there are any."""
        notes = {"doubt": self.doubt, "other_sizes": list(self.other_sizes)}
        return {"total": self.total, "counts": self.counts} | {name: note for name, note in notes.items() if note}

    def regroup(self, granularity: float) -> "Count":
        """The same objects in coarser (towards 0) or finer (towards 1) groups. Named kinds stay as they are."""
        return Count.of(self.image, self.candidates, self.search, granularity, self.sensitivity)

    def with_sensitivity(self, sensitivity: float) -> "Count":
        """With fewer false hits (towards 0), or fewer misses (towards 1)."""
        return Count.of(self.image, self.candidates, self.search, self.granularity, sensitivity)

    def only(self, kept: np.ndarray) -> "Count":
        """Just the objects of a (total,) boolean array, each with the pixels that it has now."""
        left_out = np.setdiff1d(np.arange(len(self.candidates.marks)), self.chosen[kept])
        candidates = self.candidates.marked(left_out, Mark.BARRED)
        fewer = self._with(self.names, candidates, self.chosen[kept], self.group_numbers[kept])
        renumbered = np.append(0, np.cumsum(kept) * kept).astype(np.int32)
        return replace(fewer, painted=renumbered[self.labels])  # painted anew, they would spread into those left out

    def _with(self, names: list[str], candidates: Candidates, chosen: np.ndarray, numbers: np.ndarray) -> "Count":
        return Count(self.image, names, candidates, chosen, numbers, self.search, self.granularity, self.sensitivity)

    def add(self, x: float, y: float, group: str | None = None) -> "Count":
        """With one more object, which covers a pixel. `group` is a key of `counts`, or a new name.

        By default it joins the group that it looks most like.
        """
        pixel, candidates = self._pixel(x, y), self.candidates
        group = self._likeliest_group(pixel) if group is None else group
        if not isinstance(group, str) or not group.strip():
            raise InputError(Keyword("group"), f" {group!r}: must be a name, such as a key of `counts`")
        names = self.names if group in self.names else [*self.names, group]
        fellows = self.chosen[self.group_numbers == names.index(group)]
        if len(fellows):
            kind = int(np.bincount(candidates.found.kinds[fellows]).argmax())
        else:
            kinds = candidates.names if group in candidates.names else [*candidates.names, group]
            candidates, kind = replace(candidates, names=kinds), kinds.index(group)
        size = corrections.size_near(candidates.found[fellows], pixel) or self.search.size
        candidates = candidates.with_object_at(pixel, kind, size, self.chosen)
        chosen, numbers = (
            np.append(self.chosen, len(candidates.marks) - 1),
            np.append(self.group_numbers, names.index(group)),
        )
        return self._with(names, candidates, chosen, numbers)

    def _likeliest_group(self, pixel: np.ndarray) -> str:
        found = self.candidates.found
        there = np.flatnonzero(found.claims_at(pixel + 0.5) > 0)
        if not len(there) or not self.total:
            return next(iter(self.names), UNNAMED)
        seen = there[self.candidates.verified[there].argmax()]
        return self.groups[int((found.embeddings[self.chosen] @ found.embeddings[seen]).argmax())]

    def remove(self, x: float, y: float) -> "Count":
        """Without the object that `labels` has at a pixel."""
        column, row = self._pixel(x, y)
        index = int(self.labels[row, column]) - 1
        if index < 0:
            raise InputError(f"point {x:g},{y:g}: no counted object is there")
        candidates = self.candidates.decided(self.chosen[index], Mark.REMOVED, self.chosen)
        chosen, numbers = np.delete(self.chosen, index), np.delete(self.group_numbers, index)
        return self._with(self.names, candidates, chosen, numbers)

    def learn(self) -> "Count":
        """Decide the other objects again in the light of the corrections, which stand. Groups keep their names."""
        candidates = corrections.learn(self.candidates)
        chosen = candidates.chosen(1 - self.sensitivity)
        names, numbers = self._groups_of(chosen)
        order = np.lexsort((-candidates.found.scores[chosen], numbers))
        return self._with(names, candidates, chosen[order], numbers[order])

    def _groups_of(self, chosen: np.ndarray) -> tuple[list[str], np.ndarray]:
        """Names, and each candidate's group: the one that it is in, or else that of the likest of its kind."""
        found, names = self.candidates.found, list(self.names)
        numbers = np.full(len(found), -1)
        numbers[self.chosen] = self.group_numbers
        new = chosen[numbers[chosen] < 0]
        for kind in np.unique(found.kinds[new]):
            members, known = new[found.kinds[new] == kind], self.chosen[found.kinds[self.chosen] == kind]
            if len(known):
                numbers[members] = numbers[known[(found.embeddings[members] @ found.embeddings[known].T).argmax(1)]]
                continue
            name = self.candidates.names[kind] or _free_name(names)
            names += [name] * (name not in names)
            numbers[members] = names.index(name)
        return names, numbers[chosen]

    def _pixel(self, x: float, y: float) -> np.ndarray:
        height, width = self.image.shape[:2]
        if not (0 <= x < width and 0 <= y < height):
            raise InputError(f"point {x:g},{y:g}: lies outside the {width}x{height} image")
        return np.array([math.floor(x), math.floor(y)])

    def __repr__(self) -> str:
        return f"Count(total={self.total}, counts={self.counts})"


def require_share(keyword: str, value: float) -> None:
    if not 0 <= value <= 1:
        raise InputError(Keyword(keyword), f" {value}: must be between 0 and 1")


def _grouped(found: Detections, kind_names: list[str | None], granularity: float) -> tuple[np.ndarray, list[str]]:
    """A number for each object, and the names. A named kind is a group even if empty; discovered ones are regrouped."""
    given = [name for name in kind_names if name is not None]
    groups = np.array([-1 if name is None else given.index(name) for name in kind_names], int)[found.kinds]
    discovered = groups < 0
    groups[discovered] = len(given) + regrouped(found.embeddings[discovered], found.kinds[discovered], granularity)
    order = np.argsort(-np.bincount(groups, prominence(found), minlength=len(given)), kind="stable")
    names: list[str] = []
    for group in order:
        names.append(given[group] if group < len(given) else _free_name(names + given))
    return np.argsort(order)[groups], names


def _free_name(taken: list[str]) -> str:
    return next(name for number in range(1, len(taken) + 2) if (name := f"group {number}") not in taken)


def prominence(found: Detections) -> np.ndarray:
    """(N,) what each object adds to its group's. It grows with size and, most of all, with confidence."""
    return found.scores**3 * found.sizes
