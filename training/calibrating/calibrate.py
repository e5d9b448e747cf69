"""Fitting a whole calibration, and judging it on each data set when that set is left out."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from synthgen.plan.recipe import load_recipe
from synthgen.shards.generator import Generator
from training.calibrating import fitting, logistic
from training.calibrating.fitting import Outcome
from training.calibrating.logistic import Rows
from training.calibrating.trials import Trial, trials, with_exemplars
from training.counter.calibration import Calibration, log_odds
from training.evaluation.examples import Example, generated
from training.networks.loading import Model

Progress = Callable[[list[Example]], Iterable[Example]]
_RARE_STYLES = "nothing", "mixed_sizes", "slender"


def calibrate(model: Model, examples: list[Example], progress: Progress = iter) -> tuple[Calibration, dict[str, Any]]:
    """The calibration for examples of two or more subsets, and figures of each subset when it is left out."""
    examples = [with_exemplars(model, example) for example in examples] + synthetic_examples(len(examples) // 16 + 1)
    calibration, outcomes = calibrate_verifier(list(trials(model, progress(examples))))
    sizes: list[Rows] = []
    kinds: list[Rows] = []
    for example in progress(examples):
        seen_sizes, seen_kinds = fitting.discovery_rows(model, example, calibration)
        sizes, kinds = sizes + seen_sizes, kinds + seen_kinds
    calibration = structs.replace(calibration, sizes=logistic.fit(sizes), kinds=logistic.fit(kinds))
    return calibration, _report(calibration, outcomes, sizes, kinds)


def calibrate_verifier(tried: list[Trial]) -> tuple[Calibration, list[Outcome]]:
    """The parts that counting with exemplars needs, and each picture's outcome under those fitted without its set."""
    own = [trial for trial in tried if trial.shown_by == "own"]
    calibration = fitting.fit_rounds(tried)
    crowds = [rows for trial in own for rows in fitting.crowding_rows(trial, calibration)]
    calibration = structs.replace(calibration, crowding=logistic.fit(crowds))
    errors = fitting.crowding_errors(own, calibration)
    outcomes = []
    for subset in dict.fromkeys(trial.subset for trial in own):
        others = fitting.fit_rounds([trial for trial in tried if trial.subset != subset])
        crowding = logistic.fit([rows for rows in crowds if rows.subset != subset])
        others = structs.replace(others, crowding=crowding, crowding_gain=fitting.best_crowding(errors, without=subset))
        outcomes += [fitting.judge(trial, others) for trial in own if trial.subset == subset]
    fitted = {"crowding_gain": fitting.best_crowding(errors), "doubt": fitting.doubt_limit(outcomes)}
    return structs.replace(calibration, **fitted), outcomes


def synthetic_examples(count: int) -> list[Example]:
    """What real sets seldom have: nothing to count, sizes far apart, long thin things, and every kind labelled."""
    mix = load_recipe("counter-mix")
    recipes = {style: structs.replace(mix, styles={style: mix.styles[style]}) for style in _RARE_STYLES}
    recipes["inshape"] = load_recipe("inshape")
    return [
        replace(example, subset=name)
        for name, recipe in recipes.items()
        for example in generated(Generator(recipe, "val"), count)
    ]


def _report(calibration: Calibration, outcomes: list[Outcome], sizes: list[Rows], kinds: list[Rows]) -> dict[str, Any]:
    sets: dict[str, dict[str, float]] = {}
    for subset, (error, f1) in fitting.by_subset(outcomes).items():
        sets[subset] = {"error": error, "f1": f1}
        firsts = [rows.labels[odds.argmax()] for rows, odds in _left_out(sizes, subset)]
        verdicts = [(odds > 0) == rows.labels for rows, odds in _left_out(kinds, subset)]
        if firsts and verdicts:
            sets[subset] |= {
                "right_sizes": float(np.mean(firsts)),
                "right_kinds": float(np.concatenate(verdicts).mean()),
            }
    errors = np.array([outcome.error for outcome in outcomes])
    doubted = np.array([outcome.undecided > calibration.doubt for outcome in outcomes])
    return {
        "numbers": calibration.size,
        "error_where_doubted": float(errors @ doubted / max(doubted.sum(), 1)),
        "error_elsewhere": float(errors[~doubted].mean()),
        "left_out": sets,
    }


def _left_out(pictures: list[Rows], subset: str) -> list[tuple[Rows, np.ndarray]]:
    """The pictures of a subset, each with the log-odds that a fit to the other subsets gives its cases."""
    coefficients = logistic.fit([rows for rows in pictures if rows.subset != subset])
    return [(rows, log_odds(rows.cues, coefficients)) for rows in pictures if rows.subset == subset]
