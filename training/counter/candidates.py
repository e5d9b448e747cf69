"""Every object that might be counted in a picture, and what the user has said about each."""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from training.detecting.detections import Detections
from training.detecting.suppression import SAME_OBJECT, repeats, survivors

_LEAST_CLAIM = -1.0  # a click this little outside a candidate's mask, as a logit, still means that candidate
_SIZE_RANGE = 2.2  # and only if its size is within this factor of its kind's


class Mark(IntEnum):
    OPEN = 0  # its score decides
    ADDED = 1  # by the user
    REMOVED = 2  # by the user
    BARRED = 3  # it repeats an object that the user decided on, or a filter left it out


@dataclass(frozen=True)
class Candidates:
    """Parallel arrays for N objects. Some repeat each other, as several kinds or levels found them."""

    found: Detections  # `scores` are probabilities, and `kinds` index `names`
    names: list[str | None]  # None for a kind that was discovered
    sources: np.ndarray  # (N,) objects that share a number are known to be distinct, however they overlap
    looks: np.ndarray  # (N, C) whitened unit vectors, or zeros where unknown
    verified: np.ndarray  # (N,) the scores before any learning
    marks: np.ndarray  # (N,)
    clicks: np.ndarray  # (N, 2) the pixel x, y at which the user added it

    @classmethod
    def of(cls, found: Detections, names: list[str | None], sources: np.ndarray | None = None) -> "Candidates":
        count = len(found)
        sources = np.zeros(count, int) if sources is None else sources
        # Looks are the bulk of the memory, and are kept apart so that selecting objects does not copy them.
        plain = replace(found, looks=np.zeros((count, 0), np.float32))
        marks, clicks = np.full(count, Mark.OPEN), np.zeros((count, 2), int)
        return cls(plain, names, sources, found.looks.astype(np.float16), found.scores, marks, clicks)

    def chosen(self, threshold: float) -> np.ndarray:
        """Indices of the user's objects, and of the open ones above `threshold` that repeat no better one."""
        likely = np.flatnonzero((self.marks == Mark.OPEN) & (self.found.scores > threshold))
        distinct = survivors(self.found[likely], SAME_OBJECT, self.sources[likely], self._nests[likely])
        return np.concatenate([likely[distinct], np.flatnonzero(self.marks == Mark.ADDED)])

    @property
    def _nests(self) -> np.ndarray:
        """Named kinds may lie within each other. What lies within a discovered object is a part of it."""
        named = np.array([name is not None for name in self.names], bool)
        return np.where(named[self.found.kinds], self.found.kinds, -1)

    def marked(self, which: np.ndarray | int, mark: Mark) -> "Candidates":
        marks = self.marks.copy()
        marks[which] = mark
        return replace(self, marks=marks)

    def decided(self, index: int, mark: Mark, counted: np.ndarray) -> "Candidates":
        """With the user's word on one object. Its repeats, but for the `counted` ones, cannot take its place."""
        box = self.found.boxes[index]
        touching = ((self.found.boxes[:, :2] < box[2:]) & (self.found.boxes[:, 2:] > box[:2])).all(1)
        touching[counted] = False
        near = np.union1d(np.flatnonzero(touching & (self.marks == Mark.OPEN)), [index])
        pairs = near[repeats(self.found[near], SAME_OBJECT, self.sources[near], self._nests[near])]
        return self.marked(pairs[(pairs == index).any(1)].ravel(), Mark.BARRED).marked(index, mark)

    def with_object_at(self, pixel: np.ndarray, kind: int, size: float, counted: np.ndarray) -> "Candidates":
        """With one object more, marked as added and placed last: an uncounted candidate there, or else a disc."""
        point, found = pixel + 0.5, self.found
        suits = (found.claims_at(point) > _LEAST_CLAIM) & (np.abs(np.log(found.sizes / size)) < np.log(_SIZE_RANGE))
        suits[counted] = False
        suits &= self.marks != Mark.ADDED
        best_first = sorted(
            np.flatnonzero(suits).tolist(), key=lambda index: (found.kinds[index] != kind, -self.verified[index])
        )
        there = counted[found[counted].claims_at(point) > _LEAST_CLAIM]
        index = next((index for index in best_first if not self._repeats_any(index, there, kind)), None)
        if index is None:
            new = Detections.ellipses(np.concatenate([point - size / 2, point + size / 2])[None])
            new = replace(
                new, embeddings=_mean_direction(found.embeddings[found.kinds == kind], found.embeddings.shape[1])
            )
            look, verified, others = np.zeros((1, self.looks.shape[1]), np.float16), np.zeros(1), self
        else:
            new, look, verified = found[[index]], self.looks[[index]], self.verified[[index]]
            others = self.marked(index, Mark.BARRED)
        longer = Candidates(
            Detections.join([found, replace(new.of_kind(kind), scores=np.ones(1))]),
            self.names,
            np.append(self.sources, self.sources.max(initial=0) + 1),
            np.vstack([self.looks, look]),
            np.append(self.verified, verified),
            np.append(others.marks, Mark.ADDED),
            np.vstack([self.clicks, pixel]),
        )
        return longer.decided(len(found), Mark.ADDED, counted)

    def _repeats_any(self, index: int, others: np.ndarray, kind: int) -> bool:
        """Whether a candidate is a second sight of one of the `others`, as an object of `kind`."""
        group = np.append(others[self.found.kinds[others] == kind], index)
        pairs = repeats(self.found[group], SAME_OBJECT, self.sources[group])
        return bool((pairs == len(group) - 1).any())


def _mean_direction(vectors: np.ndarray, width: int) -> np.ndarray:
    total = vectors.sum(0, keepdims=True) if len(vectors) else np.ones((1, width), np.float32)
    return total / np.linalg.norm(total).clip(1e-6)
