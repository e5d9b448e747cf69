"""Judging a fit: the paper's image and exemplar protocols, counts and masks."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from synthgen.common.drawing import resize
from training.evaluation import likeness, metrics
from training.evaluation.examples import Example
from training.fitting.methods import fit
from training.scene.scene import Scene

_LONGER_SIDE = 256
_EXEMPLAR_SIDE = 64  # SSIM and LPIPS need more pixels than a small box has
_CANDIDATES = 6  # elements nearest to a box that are tried for it; each costs a rendering
Measure = Callable[[np.ndarray, np.ndarray], float]


def evaluate_fits(
    examples: Iterable[Example],
    exemplars: bool,
    observe: Callable[[Example, Scene], None] | None = None,
    lpips: bool = True,
    **options: Any,
) -> dict[str, Any]:
    """Means over the images, and under "rows" the figures of each. `options` go to `fit`."""
    rows = []
    for example in examples:
        image, start = example.load(), time.perf_counter()
        scene = fit(image, example.exemplars() if exemplars else None, **options)
        rows.append({"image": example.name, "seconds": time.perf_counter() - start, **judge_fit(example, scene, lpips)})
        if observe:
            observe(example, scene)
    return summarize_fits(rows) | {"rows": rows}


def summarize_fits(rows: list[dict[str, Any]]) -> dict[str, Any]:
    columns = defaultdict(list)
    for row in rows:
        for name in sorted(row.keys() - {"image", "true", "predicted", "matched"}):
            columns[name].append(row[name])
    means = {name: float(np.mean(values)) for name, values in columns.items()}
    return {"images": len(rows), **metrics.summarize_counts(rows), **means}


def judge_fit(example: Example, scene: Scene, lpips: bool) -> dict[str, Any]:
    """One image's figures. Likeness is measured with the longer side at `_LONGER_SIDE` pixels, as in the paper."""
    zoom = _LONGER_SIDE / max(scene.photo.shape[:2])
    height, width = (max(round(side * zoom), 16) for side in scene.photo.shape[:2])
    photo, rendering = resize(scene.photo, width, height), resize(scene.render(), width, height)
    measures: dict[str, Measure] = {"psnr": likeness.psnr, "ssim": likeness.ssim}
    if lpips:
        measures["lpips"] = likeness.lpips
    row: dict[str, Any] = {"true": example.total, "predicted": len(scene)}
    row |= {f"image_{name}": measure(photo, rendering) for name, measure in measures.items()}
    row["flat_psnr"] = likeness.psnr(photo, np.broadcast_to(photo.mean((0, 1)), photo.shape))
    if boxes := [box for kind in example.kinds.values() for box in kind.exemplars]:
        row |= _judge_exemplars(scene, boxes, photo, zoom, measures)
    if any(kind.points is not None for kind in example.kinds.values()):
        last_pixel = np.array(scene.labels.shape[::-1]) - 1
        x, y = example.points.astype(int).clip(0, last_pixel).T
        row["matched"] = len(set(scene.labels[y, x].tolist()) - {0})
    if example.truth is not None and len(example.truth):
        overlaps = metrics.mask_iou(example.truth.labels, scene.labels, len(example.truth), len(scene))
        row["mask_iou"] = float(overlaps.max(1, initial=0).mean())
    return row


def _judge_exemplars(
    scene: Scene, boxes: list[list[float]], photo: np.ndarray, zoom: float, measures: dict[str, Measure]
) -> dict[str, float]:
    """How well one element alone explains each exemplar's box in `photo`, the scene's photo at `zoom`."""
    height, width = photo.shape[:2]
    crops, areas = [], []
    for x0, y0, x1, y1 in boxes:
        zoomed = np.rint(np.multiply([x0, y0, x1, y1], zoom)).astype(int)
        left, top, right, bottom = zoomed.clip(0, [width - 1, height - 1, width, height])
        window = np.s_[top : max(bottom, top + 1), left : max(right, left + 1)]
        single = element_in(scene, [x0, y0, x1, y1])
        crops.append((photo[window], resize(single.render(), width, height)[window]))
        areas.append(single.labels.sum() / ((x1 - x0) * (y1 - y0)))
    enlarged = [tuple(resize(crop, _EXEMPLAR_SIDE, _EXEMPLAR_SIDE) for crop in pair) for pair in crops]
    figures = {"exemplar_area": float(max(areas))}
    for name, measure in measures.items():
        pairs = crops if name == "psnr" else enlarged
        figures[f"exemplar_{name}"] = float(np.mean([measure(*pair) for pair in pairs]))
    return figures


def element_in(scene: Scene, box: list[float]) -> Scene:
    """The scene with only the element whose whole mask has the greatest IoU with `box`."""
    left, top, right, bottom = (max(round(value), 0) for value in box)
    nearest = np.linalg.norm(scene.centers - np.reshape(box, (2, 2)).mean(0), axis=1).argsort()[:_CANDIDATES]
    singles = [replace(scene, elements=scene.elements[[index]], ids=scene.ids[[index]]) for index in nearest]

    def overlap(single: Scene) -> float:
        inside = single.labels[top:bottom, left:right].sum()
        return inside / max(single.labels.sum() + (right - left) * (bottom - top) - inside, 1)

    return max(singles, key=overlap, default=scene)
