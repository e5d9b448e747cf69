"""What counting gives back."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from synthgen.common.drawing import outline_groups
from synthgen.common.errors import InputError, Keyword
from synthgen.common.label_maps import measure
from training.counter.detections import Detections
from training.counter.grouping import cluster, repeated_groups
from training.measuring.edges import snap_to_edges


@dataclass(frozen=True, eq=False)
class Count:
    image: np.ndarray  # (H, W, 3) uint8, as displayed
    names: list[str]  # most prominent first
    detections: Detections  # `kinds` index `names`
    candidates: Detections  # every object found, repeated or not
    painted: np.ndarray | None = None  # `labels`, where they are settled and must not be painted again

    @classmethod
    def of_kinds(cls, image: np.ndarray, found: Detections, names: list[str], candidates: Detections) -> "Count":
        """From objects whose `kinds` index `names`, in any order."""
        order = np.argsort(-prominence(found, len(names)), kind="stable")
        found = replace(found, kinds=np.argsort(order)[found.kinds])
        return cls(
            image, [names[index] for index in order], found[np.lexsort((-found.scores, found.kinds))], candidates
        )

    @classmethod
    def by_likeness(cls, image: np.ndarray, candidates: Detections, granularity: float) -> "Count":
        """Group the objects by their embeddings, and drop those that do not repeat."""
        if not 0 <= granularity <= 1:
            raise InputError(Keyword("granularity"), f" {granularity}: must be between 0 and 1")
        kinds = repeated_groups(cluster(candidates.embeddings, granularity), candidates.scores)
        names = [f"group {number + 1}" for number in range(kinds.max(initial=-1) + 1)]
        return replace(
            cls.of_kinds(image, replace(candidates, kinds=kinds)[kinds >= 0], names, candidates), names=names
        )

    def regroup(self, granularity: float) -> "Count":
        """The same objects grouped more coarsely (towards 0) or finely (towards 1), without detecting again."""
        return self.by_likeness(self.image, self.candidates, granularity)

    def only(self, kept: np.ndarray) -> "Count":
        """The objects where the (total,) bool `kept` is true, with ids from 1. Each keeps exactly its pixels."""
        new_labels = np.append(0, np.cumsum(kept) * kept).astype(np.int32)
        return replace(self, detections=self.detections[kept], painted=new_labels[self.labels])

    @property
    def by_user(self) -> np.ndarray:
        """(total,) bool: the objects that a user added."""
        return np.zeros(self.total, bool)

    @property
    def doubt(self) -> str | None:
        """Why this count may be far off, or None."""
        return None if self.total else "nothing was found"

    @property
    def total(self) -> int:
        return len(self.detections)

    @property
    def counts(self) -> dict[str, int]:
        return dict(
            zip(self.names, np.bincount(self.detections.kinds, minlength=len(self.names)).tolist(), strict=True)
        )

    @property
    def groups(self) -> list[str]:
        return [self.names[kind] for kind in self.detections.kinds]

    @property
    def scores(self) -> np.ndarray:
        return self.detections.scores

    @cached_property
    def boxes(self) -> np.ndarray:
        """(total, 4) x0, y0, x1, y1: the tight boxes of `labels`."""
        return measure(self.labels, self.total)[1:, :4].astype(float)

    @cached_property
    def labels(self) -> np.ndarray:
        if self.painted is not None:
            return self.painted
        return snap_to_edges(self.detections.paint(*self.image.shape[:2]), self.image)

    def overlay(self) -> np.ndarray:
        return outline_groups(self.image, self.labels, self.detections.kinds)

    def __repr__(self) -> str:
        return f"Count(total={self.total}, counts={self.counts})"


def prominence(found: Detections, kinds: int) -> np.ndarray:
    """Of each kind: it grows with number, size and, most of all, confidence."""
    return np.bincount(found.kinds, found.scores**3 * found.sizes, minlength=kinds)
