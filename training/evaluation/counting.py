"""Judging a counter."""

import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from synthgen.render.sample import Sample
from training.counter.counting import count
from training.counter.result import Count
from training.evaluation import metrics
from training.evaluation.examples import Example, Kind

_LARGEST_BOX = 9  # times the mean exemplar area; a larger box would contain some point by luck
Row = dict[str, Any]


def evaluate_counter(
    examples: Iterable[Example],
    exemplars: bool,
    observe: Callable[[Example, Count], None] | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Summary figures, and under "rows" those of each image and kind. `options` go to `count`.

    With no exemplars, an image of one kind is judged by the most prominent group, and any other by its total.
    """
    rows: list[Row] = []
    totals, seconds, rand_indices, precision = [], [], [], metrics.AveragePrecision()
    for example in examples:
        image, boxes = example.load(), example.exemplars() if exemplars else {}
        start = time.perf_counter()
        found = count(image, boxes, **options)
        seconds.append(time.perf_counter() - start)
        groups = np.array(found.groups, object)
        if boxes:
            judged = [(name, groups == name, kind) for name, kind in example.kinds.items()]
        elif len(example.kinds) == 1:
            judged = [(name, found.detections.kinds == 0, kind) for name, kind in example.kinds.items()]
        else:
            judged = [("all", np.ones(found.total, bool), _together(list(example.kinds.values())))]
        rows += [
            {"image": example.name, "kind": name, **_row(found.boxes[which], kind)} for name, which, kind in judged
        ]
        totals.append((found.total, example.total))
        if example.truth is not None:
            true_boxes = np.reshape(example.truth.objects["bbox"], (-1, 4))
            corners = np.hstack([true_boxes[:, :2], true_boxes[:, :2] + true_boxes[:, 2:]])
            precision.add(example.truth.labels, corners, found.labels, found.boxes, found.scores)
            rand_indices.append(_rand_index(example.truth, found))
        if observe:
            observe(example, found)
    summary: dict[str, Any] = {
        "images": len(totals),
        **metrics.summarize_counts(rows),
        "seconds": float(np.median(seconds)),
    }
    summary["total"] = metrics.count_errors(*np.transpose(totals).tolist())
    if rand_indices:
        summary["box_ap50"], summary["mask_ap50"] = precision.at_half_iou("bbox"), precision.at_half_iou("segm")
        summary["adjusted_rand_index"] = float(np.mean(rand_indices))
    return summary | {"rows": rows}


def _together(kinds: list[Kind]) -> Kind:
    points = np.vstack([np.zeros((0, 2)), *(kind.points for kind in kinds if kind.points is not None)])
    return Kind(len(points), points)


def _row(boxes: np.ndarray, kind: Kind) -> Row:
    row: Row = {"true": kind.count, "predicted": len(boxes)}
    if kind.points is not None:
        areas = [(x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in kind.exemplars] or [np.inf]
        row["matched"] = metrics.boxes_on_points(boxes, kind.points, _LARGEST_BOX * float(np.mean(areas)))
    return row


def _rand_index(truth: Sample, found: Count) -> float:
    """Of the groups, over the objects that were found with a mask IoU above a half."""
    from sklearn.metrics import adjusted_rand_score

    true, predicted = np.nonzero(metrics.mask_iou(truth.labels, found.labels, len(truth), found.total) > 0.5)
    if not len(true):
        return float(not len(truth))
    return adjusted_rand_score(np.array(truth.objects["group"])[true], found.detections.kinds[predicted])
