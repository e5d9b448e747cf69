"""SIMCO's experiment on Cells: no clustering, and the score threshold that suits the test images best."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from training.counter.calibration import load_calibration
from training.counter.sizes import rank_levels
from training.detecting import survey
from training.detecting.finder import Finder
from training.evaluation.examples import Example
from training.evaluation.metrics import count_errors
from training.networks.loading import load_detector

THRESHOLDS = [step / 20 for step in range(1, 20)]


def evaluate_thresholds(examples: Iterable[Example], weights: str | Path | None = None) -> dict[str, Any]:
    """The errors at the threshold of least NMAE, and under "rows" those at every threshold."""
    model, scores, true = load_detector(weights), [], []
    for example in examples:
        scores.append(_scores(Finder(model, example.load()), weights))
        true.append(example.total)
    rows = [
        {"threshold": threshold, **count_errors([int((found >= threshold).sum()) for found in scores], true)}
        for threshold in THRESHOLDS
    ]
    return {"images": len(true), **min(rows, key=lambda row: row["nmae"]), "rows": rows}


def _scores(finder: Finder, weights: str | Path | None) -> np.ndarray:
    """The detector's own, at the picture's likeliest scale."""
    levels = rank_levels(list(survey.levels(finder)), load_calibration(weights).sizes)
    if not levels:
        return np.zeros(0)
    (seen,) = finder.proposals(finder.zoom_for(levels[0].size), least_score=THRESHOLDS[0])
    return seen.found.scores[seen.levels == 0]
