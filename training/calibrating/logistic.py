"""Logistic regression on named cues."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from training.counter.calibration import Coefficients, Cues, logit

_PENALTY = 1e-3  # on coefficients of standardised cues, beside a loss that is a mean


@dataclass(frozen=True)
class Rows:
    """N labelled cases from one picture."""

    subset: str
    cues: Cues
    labels: np.ndarray  # (N,) bool
    weight: float | np.ndarray = 1.0  # of each case


def fit(pictures: list[Rows]) -> Coefficients:
    """A data set's say grows only with the root of its number of pictures. The cue "bias" must be all ones."""
    names = [name for name in pictures[0].cues if name != "bias"]
    sizes = Counter(rows.subset for rows in pictures)
    table = np.vstack(
        [np.column_stack(np.broadcast_arrays(rows.labels, *(rows.cues[name] for name in names))) for rows in pictures]
    )
    weights = np.concatenate(
        [np.broadcast_to(rows.weight / sizes[rows.subset] ** 0.5, len(rows.labels)) for rows in pictures]
    )
    labels, cues = table[:, 0], table[:, 1:]
    if labels.all() or not labels.any():  # then there is nothing to tell apart
        return {"bias": float(logit(labels.mean()))}
    mean = np.average(cues, 0, weights)
    deviation = np.sqrt(np.average((cues - mean) ** 2, 0, weights)) + 1e-6
    model = LogisticRegression(C=1 / _PENALTY, solver="newton-cholesky")
    model.fit((cues - mean) / deviation, labels, weights / weights.sum())
    slopes = model.coef_[0] / deviation
    fitted = {"bias": model.intercept_[0] - slopes @ mean, **dict(zip(names, slopes, strict=True))}
    return {name: round(float(value), 3) for name, value in fitted.items()}
