"""Fitting each part of a calibration, from what the detector saw on labelled pictures."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from training.calibrating.logistic import Rows, fit
from training.calibrating.trials import Trial
from training.counter import discovery, matching
from training.counter.calibration import Calibration, Cues
from training.counter.crowding import crowding_cues
from training.counter.doubt import undecided_share
from training.counter.sizes import size_cues
from training.detecting import survey
from training.detecting.finder import Finder, box_size
from training.evaluation import metrics
from training.evaluation.counting import match_kind
from training.evaluation.examples import Example, TrueObjects
from training.networks.loading import Model

_SHARES = {"own": 1.0, "one": 0.4, "earlier": 0.6, "discovered": 0.6}  # the say of each way to show a kind
_MISS = 1.35  # times the cost of a false hit. Some objects get no proposal, so even odds would count too few
_RIGHT_SIZE = 1.6  # a level has found a kind's size if it is within this factor
_TRUE_SHARE = 0.4  # a discovered kind is real if this share of its objects are labelled ones
_GAINS = (1.0, 1.3, 1.6, 1.9)
_DOUBTED = 0.25  # the share of the development pictures that are marked as doubtful


@dataclass(frozen=True)
class Outcome:
    """How one trial came out."""

    subset: str
    error: float  # relative, and at most 1
    f1: float
    undecided: float


def fit_rounds(trials: list[Trial]) -> Calibration:
    """A calibration of which only the verifier's two rounds are filled in."""
    usable = [trial for trial in trials if len(trial.proposals.found)]
    first = fit([_rows(trial, trial.first_cues) for trial in usable])
    calibration = Calibration(first, {}, {}, {}, {"bias": 0}, crowding_gain=0, doubt=math.inf)
    second = fit([_rows(trial, trial.second_cues(calibration), _MISS) for trial in usable])
    return replace(calibration, second_round=second)


def crowding_rows(trial: Trial, calibration: Calibration) -> list[Rows]:
    """The counted objects, and which of them cover the place of one that was missed. `calibration` must split none."""
    kind = trial.verify(calibration)
    likely = kind.found.scores > 0.5
    if trial.truth.points is None or not likely.any():
        return []
    counted = kind.found[likely]
    missed = np.delete(trial.truth.points, match_kind(counted.boxes, trial.truth)[0], axis=0)
    hides = np.zeros(len(counted), bool)
    for point in missed[np.isfinite(missed).all(1)]:
        claims = counted.claims_at(point)
        hides[claims.argmax()] |= claims.max() > 0
    return [Rows(trial.subset, crowding_cues(counted, trial.proposals.found.scores[likely]), hides, _weight(trial))]


def crowding_errors(trials: list[Trial], calibration: Calibration) -> dict[float, dict[str, float]]:
    """For each value that `crowding_gain` might take, each data set's mean error."""
    errors = {}
    for gain in _GAINS:
        outcomes = [judge(trial, replace(calibration, crowding_gain=gain)) for trial in trials]
        errors[gain] = {subset: error for subset, (error, _) in by_subset(outcomes).items()}
    return errors


def best_crowding(errors: dict[float, dict[str, float]], without: str | None = None) -> float:
    return min(errors, key=lambda gain: sum(error for name, error in errors[gain].items() if name != without))


def doubt_limit(outcomes: list[Outcome]) -> float:
    return round(float(np.quantile([outcome.undecided for outcome in outcomes], 1 - _DOUBTED)), 3)


def _rows(trial: Trial, cues: Cues, miss: float = 1) -> Rows:
    weights = _weight(trial) * np.where(trial.labels, miss, 1) * ~trial.is_second_sight
    return Rows(trial.subset, cues, trial.labels, weights)


def _weight(trial: Trial) -> float:
    """Of each case. A wrong decision matters more where there are few objects, but a crowd has more to teach."""
    return _SHARES[trial.shown_by] / (trial.truth.count + 5) ** 0.4


def judge(trial: Trial, calibration: Calibration) -> Outcome:
    """Of one kind alone, with exemplars that were drawn on its picture."""
    candidates = matching.pooled([matching.with_drawn(trial.verify(calibration), trial.prompt, trial.proposals)], [""])
    boxes, true = candidates.found.boxes[candidates.chosen(0.5)], trial.truth.count
    f1 = metrics.f1(len(match_kind(boxes, trial.truth)[0]), len(boxes), true)
    return Outcome(trial.subset, min(abs(len(boxes) / true - 1), 1), f1, undecided_share(candidates, len(boxes)))


def by_subset(outcomes: Iterable[Outcome]) -> dict[str, tuple[float, float]]:
    """The mean error and F1 of each data set."""
    parts = defaultdict(list)
    for outcome in outcomes:
        parts[outcome.subset].append((outcome.error, outcome.f1))
    return {subset: tuple(np.mean(figures, 0).tolist()) for subset, figures in parts.items()}


def discovery_rows(model: Model, example: Example, calibration: Calibration) -> tuple[list[Rows], list[Rows]]:
    """The sizes that a survey of a picture sees, and the kinds that are discovered in it, with which are right.

    Kinds are sought at the commonest kind's size or, in a picture with nothing to count, at the clearest level's.
    """
    finder = Finder(model, example.load())
    if not (levels := list(survey.levels(finder))):
        return [], []
    labelled = sorted((kind for kind in example.kinds.values() if kind.exemplars), key=lambda kind: -kind.count)
    true_sizes, cues = np.array([_size_of(kind) for kind in labelled]), size_cues(levels)
    right = [(np.abs(np.log(true_sizes / level.size)) < math.log(_RIGHT_SIZE)).any() for level in levels]
    sizes = [Rows(example.subset, cues, np.array(right))]

    size = true_sizes[0] if labelled else levels[int(cues["clarity"].argmax())].size
    if not (kinds := discovery.distinct(discovery.find_kinds(finder, size, calibration))):
        return sizes, []
    matched = [sum(len(match_kind(kind.members.boxes, true)[0]) for true in example.kinds.values()) for kind in kinds]
    real = np.array(matched) > _TRUE_SHARE * np.array([len(kind.members) for kind in kinds])
    return sizes, [Rows(example.subset, discovery.kind_cues(kinds), real)]


def _size_of(kind: TrueObjects) -> float:
    return box_size(np.array(kind.exemplars))
