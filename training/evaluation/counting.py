"""Judging a counter."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from synthgen.common import coco
from synthgen.render.sample import Sample
from training.counter.counting import count
from training.counter.result import Count
from training.evaluation import metrics
from training.evaluation.examples import Example, TrueObjects

_LARGEST_BOX = 9  # times the mean exemplar area; a larger box would contain some point by luck
_OFFERED_GROUPS = 5  # how many a user is taken to look through, with no exemplars
_OFFERED_ALTERNATIVES = 2
Row = dict[str, Any]
Figures = dict[str, float]


def evaluate_counter(
    examples: Iterable[Example],
    exemplars: bool,
    observe: Callable[[Example, Count], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Summary figures, and under "rows" those of each image and kind. `options` go to `count`.

    With no exemplars, an image of one kind is judged by the most prominent group, and any other by its total.
    The figures of `judge_kinds` are means over each subset, which "sets" lists if there are several, then over those.
    """
    rows: list[Row] = []
    by_subset: dict[str, list[Figures]] = defaultdict(list)
    found_totals, true_totals, seconds, rand_indices = [], [], [], []
    precision = metrics.AveragePrecision()
    for example in examples:
        image, boxes = example.load(), example.exemplars() if exemplars else {}
        start = time.perf_counter()
        found = count(image, boxes, **options)
        seconds.append(time.perf_counter() - start)
        rows += _count_rows(example, found, named=bool(boxes))
        by_subset[example.subset] += judge_kinds(example, found, named=bool(boxes))
        found_totals.append(found.total)
        true_totals.append(example.total)
        if (truth := example.truth) is not None:
            precision.add(truth.labels, coco.corners(truth.objects["bbox"]), found.labels, found.boxes, found.scores)
            rand_indices.append(_rand_index(truth, found))
        if observe:
            observe(example, found)
    subset_means = {name: _means(figures) for name, figures in by_subset.items()}
    summary: dict[str, Any] = {
        "images": len(seconds),
        **metrics.summarize_counts(rows),
        **_means(list(subset_means.values())),
        "seconds": float(np.median(seconds)),
        "total": metrics.count_errors(found_totals, true_totals),
    }
    if rand_indices:
        summary["box_ap50"], summary["mask_ap50"] = precision.at_half_iou("bbox"), precision.at_half_iou("segm")
        summary["adjusted_rand_index"] = float(np.mean(rand_indices))
    if len(subset_means) > 1:
        summary["sets"] = subset_means
    return summary | {"rows": rows}


def match_kind(boxes: np.ndarray, kind: TrueObjects, scores: np.ndarray | None = None) -> metrics.Pairs:
    """Match (N, 4) x0, y0, x1, y1 boxes one to one to a kind's true boxes, or to its points if it has only those.

    Gives the indices of the matched true objects, and of their partners in `boxes`. With (N,) `scores`, the surer of
    two boxes is preferred, and otherwise the better fitting one.
    """
    if kind.boxes is None:
        return _match_points(boxes, kind, scores)
    return metrics.match_boxes(boxes, kind.boxes, scores)


def _match_points(boxes: np.ndarray, kind: TrueObjects, scores: np.ndarray | None = None) -> metrics.Pairs:
    points = np.zeros((0, 2)) if kind.points is None else kind.points
    areas = [(x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in kind.exemplars] or [np.inf]
    return metrics.match_points(boxes, points, _LARGEST_BOX * float(np.mean(areas)), scores)


def judge_kinds(example: Example, found: Count, named: bool) -> list[Figures]:
    """For each kind, "capped_error" and, as far as its labels allow, "box_f1" and "mask_f1".

    If the groups are not `named` for the kinds, each kind is judged by the offered group that suits it best.
    """
    judged = []
    for name, kind in example.kinds.items():
        offered = [(found, name)] if named else _offered_groups(found)
        choices = [(_judge_boxes(kind, result, group), result, group) for result, group in offered]
        figures, result, group = max(choices, key=lambda choice: choice[0].get("box_f1", -choice[0]["capped_error"]))
        if kind.masks:
            members = _members(result, group)
            overlaps = metrics.mask_iou(kind.masks(), result.labels, kind.count, result.total)[:, members]
            figures["mask_f1"] = metrics.f1(int((overlaps > 0.5).sum()), len(members), kind.count)
        judged.append(figures)
    return judged


def _offered_groups(found: Count) -> list[tuple[Count, str | None]]:
    """The first group of each alternative result, then the result's own first ones. None stands for no group."""
    alternatives = found.alternatives[:_OFFERED_ALTERNATIVES]
    offered = [(other, next(iter(other.counts), None)) for other in alternatives]
    own = list(found.counts)[: _OFFERED_GROUPS - len(offered)]
    return [*offered, *((found, group) for group in own)] if own else [*offered, (found, None)]


def _judge_boxes(kind: TrueObjects, found: Count, group: str | None) -> Figures:
    boxes = found.boxes[_members(found, group)]
    figures = {"capped_error": min(abs(len(boxes) - kind.count) / max(kind.count, 1), 1.0)}
    if kind.points is not None:
        figures["box_f1"] = metrics.f1(len(match_kind(boxes, kind)[0]), len(boxes), kind.count)
    return figures


def _members(found: Count, group: str | None) -> np.ndarray:
    return np.flatnonzero([name == group for name in found.groups])


def _means(rows: list[Figures]) -> Figures:
    """Each figure's mean over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def _count_rows(example: Example, found: Count, named: bool) -> list[Row]:
    if named:
        judged = [(name, kind, found.boxes[_members(found, name)]) for name, kind in example.kinds.items()]
    elif len(example.kinds) == 1:
        most_prominent = found.boxes[_members(found, next(iter(found.counts), None))]
        judged = [(name, kind, most_prominent) for name, kind in example.kinds.items()]
    else:
        judged = [("all", TrueObjects(example.total, example.points), found.boxes)]
    rows = []
    for name, kind, boxes in judged:
        row: Row = {"image": example.name, "kind": name, "true": kind.count, "predicted": len(boxes)}
        if kind.points is not None:
            row["matched"] = len(_match_points(boxes, kind)[0])
        rows.append(row)
    return rows


def _rand_index(truth: Sample, found: Count) -> float:
    """Of the groups, over the objects that were found with a mask IoU above a half."""
    from sklearn.metrics import adjusted_rand_score

    true, predicted = np.nonzero(metrics.mask_iou(truth.labels, found.labels, len(truth), found.total) > 0.5)
    if not len(true):
        return float(not len(truth))
    return adjusted_rand_score(np.array(truth.objects["group"])[true], np.array(found.groups)[predicted])
