"""Counted objects whose masks are known exactly, for testing what comes after the counter."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import shapely

from synthgen.common.drawing import outline_groups
from synthgen.common.label_maps import measure


@dataclass
class Drawn:
    labels: np.ndarray
    groups: list[str]
    names: list[str]
    scores: np.ndarray
    by_user: np.ndarray
    doubt: str | None = None

    @property
    def counts(self):
        return {name: Counter(self.groups)[name] for name in self.names}

    @property
    def boxes(self):
        return measure(self.labels, len(self.groups))[1:, :4].astype(float)

    def summary(self):
        return {"total": len(self.groups), "counts": self.counts}

    def overlay(self):
        kinds = [self.names.index(group) for group in self.groups]
        return outline_groups(np.zeros((*self.labels.shape, 3), np.uint8), self.labels, kinds)

    def only(self, kept):
        labels = np.append(0, np.cumsum(kept) * kept).astype(np.int32)[self.labels]
        groups = [group for group, keep in zip(self.groups, kept, strict=True) if keep]
        return Drawn(labels, groups, self.names, self.scores[kept], self.by_user[kept])


def counted(labels, groups=None, score=0.9, by_user=()):
    total = int(labels.max())
    groups = groups or ["cell"] * total
    added = np.isin(np.arange(1, total + 1), by_user)
    return Drawn(labels.astype(np.int32), groups, list(dict.fromkeys(groups)), np.full(total, score), added)


def painted(shapes, height, width):
    """The label map of some shapely shapes."""
    y, x = np.mgrid[:height, :width] + 0.5
    labels = np.zeros((height, width), np.int32)
    for label, shape in enumerate(shapes, 1):
        labels[shapely.contains_xy(shape, x, y)] = label
    return labels


def squares():
    """(60, 100) labels: two rows of five squares, 10 px wide and 20 px apart, the first centred on 10, 15."""
    return painted([shapely.box(x - 5, y - 5, x + 5, y + 5) for y in (15, 45) for x in range(10, 100, 20)], 60, 100)


def awkward():
    """(40, 60) labels: a ring with an object in its hole, two pieces, a pixel, a diagonal chain, and a corner."""
    labels = np.zeros((40, 60), np.int32)
    labels[2:18, 2:18] = 1
    labels[6:14, 6:14] = 0
    labels[8:12, 8:12] = 2
    labels[3:9, 25:30] = labels[12:15, 33:40] = 3
    labels[25, 5] = 4
    labels[range(22, 30), range(20, 28)] = 5
    labels[30:, 45:] = 6
    return labels
