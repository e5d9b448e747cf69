"""Measures of counting, detection and grouping."""

import contextlib
import io
from typing import Any, Literal

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from synthgen.common.coco import annotation, encode_labels_as_rle

Pairs = tuple[np.ndarray, np.ndarray]  # indices of true objects, and of the found ones that match them
# Both are loose, because people draw boxes in many ways; tighter ones would judge outlines, not finding.
_AREA_FACTOR = 6
_LEAST_REACH = 3  # pixels from a true box's centre, however small the box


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


def match_boxes(boxes: np.ndarray, true_boxes: np.ndarray, scores: np.ndarray | None = None) -> Pairs:
    """Pair a found box with a true one that holds its centre and is of a like area. Both are (N, 4) x0, y0, x1, y1."""
    reach = np.maximum((true_boxes[:, 2:] - true_boxes[:, :2]) / 2, _LEAST_REACH)
    offsets = np.abs(_centers(true_boxes)[:, None] - _centers(boxes)) / reach[:, None]
    ratios = _areas(boxes) / _areas(true_boxes).clip(1)[:, None]
    allowed = (offsets <= 1).all(2) & (ratios < _AREA_FACTOR) & (ratios > 1 / _AREA_FACTOR)
    size_likeness = np.minimum(ratios, 1 / ratios.clip(1e-9))
    return _pair_off(allowed, size_likeness * (1 - offsets.mean(2)) if scores is None else scores)


def match_points(
    boxes: np.ndarray, points: np.ndarray, largest_area: float = np.inf, scores: np.ndarray | None = None
) -> Pairs:
    """Pair each of the (N, 4) x0, y0, x1, y1 boxes up to `largest_area` with one of the (M, 2) points inside it."""
    inside = ((boxes[:, :2] <= points[:, None]) & (points[:, None] <= boxes[:, 2:])).all(2)
    distances = cdist(points, _centers(boxes)) / np.sqrt(_areas(boxes).clip(1))
    return _pair_off(inside & (_areas(boxes) <= largest_area), 1 / (1 + distances) if scores is None else scores)


def _pair_off(allowed: np.ndarray, quality: np.ndarray) -> Pairs:
    """The most one-to-one pairs that the (true, found) table allows. `quality`, from 0 to 1, only breaks ties."""
    gains = np.where(allowed, 1 + quality / (len(allowed) + 1), 0)
    true, found = linear_sum_assignment(gains, maximize=True)
    kept = allowed[true, found]
    return true[kept], found[kept]


def _centers(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def f1(matched: int, predicted: int, true: int) -> float:
    return 2 * matched / (predicted + true) if predicted + true else 1.0


def mask_iou(true: np.ndarray, predicted: np.ndarray, true_count: int, predicted_count: int) -> np.ndarray:
    """(true_count, predicted_count) intersection over union of the objects in two label maps."""
    pairs = true.ravel().astype(np.int64) * (predicted_count + 1) + predicted.ravel()
    both = np.bincount(pairs, minlength=(true_count + 1) * (predicted_count + 1)).reshape(true_count + 1, -1)
    either = both.sum(0) + both.sum(1, keepdims=True) - both
    return (both / either.clip(1))[1:, 1:]


class AveragePrecision:
    """Class-agnostic COCO AP at IoU 0.5, for boxes and masks, with no cap on detections."""

    def __init__(self) -> None:
        self._images: list[dict[str, int]] = []
        self._true: list[dict[str, Any]] = []
        self._predicted: list[dict[str, Any]] = []

    def add(
        self, true_labels: np.ndarray, true_boxes: np.ndarray, labels: np.ndarray, boxes: np.ndarray, scores: np.ndarray
    ) -> None:
        """One image: (H, W) label maps, (N, 4) x0, y0, x1, y1 boxes, and the (N,) scores of the found objects."""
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

    def at_half_iou(self, iou_type: Literal["bbox", "segm"]) -> float:
        with contextlib.redirect_stdout(io.StringIO()):
            true, predicted = COCO(), COCO()
            for side, records in ((true, self._true), (predicted, self._predicted)):
                side.dataset = {"images": self._images, "annotations": records, "categories": [{"id": 1}]}
                side.createIndex()
            judge = COCOeval(true, predicted, iou_type)
            judge.params.iouThrs = np.array([0.5])
            judge.params.maxDets = [10**6]
            judge.params.areaRng = [[0, np.inf]]  # one range for all, so the records' areas play no part
            judge.evaluate()
            judge.accumulate()
        return float(judge.eval["precision"].clip(0).mean())
