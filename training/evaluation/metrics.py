"""Measures of counting, detection and grouping."""

import contextlib
import io
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import sparse
from scipy.sparse.csgraph import maximum_bipartite_matching

from synthgen.common.coco import annotation, encode_labels_as_rle


def count_errors(predicted: list[int], true: list[int]) -> dict[str, float]:
    """MAE, RMSE, NMAE (total error over total count), and the mean of each image's own relative error."""
    errors, truth = np.abs(np.subtract(predicted, true)), np.array(true)
    return {
        "mae": float(errors.mean()),
        "rmse": float(np.sqrt((errors**2).mean())),
        "nmae": float(errors.sum() / max(truth.sum(), 1)),
        "relative_error": float((errors / truth.clip(1)).mean()),
    }


def summarize_counts(rows: list[dict[str, Any]]) -> dict[str, float]:
    """From rows of "predicted", "true" and, where there are points, "matched". F1 is pooled over all points."""
    predicted, true = ([row[key] for row in rows] for key in ("predicted", "true"))
    summary = count_errors(predicted, true)
    if all("matched" in row for row in rows):
        summary["f1"] = f1(sum(row["matched"] for row in rows), sum(predicted), sum(true))
    return summary


def matches(rows: np.ndarray, columns: np.ndarray) -> int:
    """The size of the largest one-to-one matching among the allowed (row, column) pairs."""
    if not len(rows):
        return 0
    return int((maximum_bipartite_matching(sparse.csr_array((np.ones(len(rows)), (rows, columns)))) >= 0).sum())


def boxes_on_points(boxes: np.ndarray, points: np.ndarray, largest_area: float = np.inf) -> int:
    """How many boxes can each be given a point of their own that they contain."""
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).prod(1) <= largest_area]
    held = [np.flatnonzero(((box[:2] <= points) & (points <= box[2:])).all(1)) for box in boxes]
    return matches(np.repeat(np.arange(len(held)), [len(row) for row in held]), np.concatenate([[], *held]).astype(int))


def f1(matched: int, predicted: int, true: int) -> float:
    return 2 * matched / (predicted + true) if predicted + true else 1.0


def mask_iou(true: np.ndarray, predicted: np.ndarray, true_count: int, predicted_count: int) -> np.ndarray:
    """(true_count, predicted_count) intersection over union of the objects in two label maps."""
    pairs = true.ravel().astype(np.int64) * (predicted_count + 1) + predicted.ravel()
    both = np.bincount(pairs, minlength=(true_count + 1) * (predicted_count + 1)).reshape(true_count + 1, -1)
    return (both / (both.sum(0) + both.sum(1, keepdims=True) - both).clip(1))[1:, 1:]


class AveragePrecision:
    """Class-agnostic COCO AP at IoU 0.5, for boxes and masks, with no cap on detections."""

    def __init__(self) -> None:
        self._images: list[dict[str, int]] = []
        self._true: list[dict[str, Any]] = []
        self._predicted: list[dict[str, Any]] = []

    def add(
        self, true_labels: np.ndarray, true_boxes: np.ndarray, labels: np.ndarray, boxes: np.ndarray, scores: np.ndarray
    ) -> None:
        """Boxes are x0, y0, x1, y1."""
        self._images.append({"id": len(self._images) + 1, "height": labels.shape[0], "width": labels.shape[1]})
        sides = (
            (self._true, true_labels, true_boxes, np.ones(len(true_boxes))),
            (self._predicted, labels, boxes, scores),
        )
        for records, label_map, corners, confidences in sides:
            masks = encode_labels_as_rle(label_map, len(corners))
            for (x0, y0, x1, y1), mask, score in zip(corners.tolist(), masks, confidences.tolist(), strict=True):
                bbox = [x0, y0, x1 - x0, y1 - y0]
                records.append(annotation(len(records) + 1, len(self._images), 1, bbox, 1, mask, score=score))

    def at_half_iou(self, kind: str) -> float:
        """`kind` is "bbox" or "segm"."""
        with contextlib.redirect_stdout(io.StringIO()):
            true, predicted = COCO(), COCO()
            for side, records in ((true, self._true), (predicted, self._predicted)):
                side.dataset = {"images": self._images, "annotations": records, "categories": [{"id": 1}]}
                side.createIndex()
            judge = COCOeval(true, predicted, kind)
            judge.params.iouThrs, judge.params.maxDets, judge.params.areaRng = np.array([0.5]), [10**6], [[0, 2]]
            judge.evaluate()
            judge.accumulate()
        return float(judge.eval["precision"].clip(0).mean())
