"""SIMCO's experiment on Cells: no clustering, and the score threshold that suits the test images best."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from training.counter.finding import Finder
from training.evaluation.examples import Example
from training.evaluation.metrics import count_errors
from training.networks.loading import load_detector

THRESHOLDS = [step / 20 for step in range(1, 20)]


def evaluate_thresholds(examples: Iterable[Example], weights: str | Path | None = None) -> dict[str, Any]:
    """The errors at the threshold of least NMAE, and under "rows" those at every threshold."""
    model, scores, true = load_detector(weights), [], []
    for example in examples:
        scores.append(Finder(model, example.load()).proposals(THRESHOLDS[0]).scores)
        true.append(example.total)
    rows = [
        {"threshold": threshold, **count_errors([int((found >= threshold).sum()) for found in scores], true)}
        for threshold in THRESHOLDS
    ]
    return {"images": len(true), **min(rows, key=lambda row: row["nmae"]), "rows": rows}
