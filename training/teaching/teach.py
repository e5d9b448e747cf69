"""`training.teach`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import torch
from tqdm import tqdm

from synthgen.common.errors import InputError, Keyword
from synthgen.common.folders import ResultKind, output_folder
from synthgen.common.rasters.planes import Plane
from training.counter.calibration import Calibration, load_calibration
from training.counter.taught import Taught, TaughtKind, load_taught, save_taught
from training.labelled.sources import LabelledSet, read_labelled
from training.networks import checkpoints
from training.networks.detector import Detector
from training.networks.loading import load_detector
from training.teaching.crops import make_crops
from training.teaching.examples import show_kinds
from training.teaching.judging import Judge, Mistakes
from training.teaching.lessons import Lesson, with_held_out, with_magnifications
from training.teaching.outcome import KindOutcome, Teaching
from training.teaching.points import boxes_for
from training.teaching.precedents import gather_precedents
from training.teaching.stretching import levelled, stretch_of
from training.teaching.tuning import tune

Source = str | os.PathLike[str]
_WEIGHTS, _REPORT = "detector.safetensors", "teaching.json"
_RESULT = ResultKind("teach", recognize=lambda folder: [], index=(_WEIGHTS,))
_STEPS, _STEPS_PER_KIND = 70, 30  # by default
_CROPS_PER_STEP, _MOST_CROPS = 0.6, 400  # a crop's features take about 4 MB
_MOST_KINDS = 100
_UNCHECKED = (
    "nothing was tuned, since no labels could be held out to check it; the kinds are counted by their examples. "
    "Label every object of a picture, or of a `complete` area, with four or more objects"
)
_progress = partial(tqdm, leave=False, disable=None)


def teach(
    sources: Source | Iterable[Source],
    out: Source,
    *,
    channel: int | None = None,
    z: Plane = None,
    weights: str | Path | None = None,
    steps: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> Teaching:
    """Teach the counter the kinds that `sources` label, and write its weights to `out`. See docs/teach.md."""
    if steps is not None and steps < 1:
        raise InputError(Keyword("steps"), f" {steps}: must be 1 or more")
    if seed < 0:
        raise InputError(Keyword("seed"), f" {seed}: must be 0 or more")
    paths = [Path(sources)] if isinstance(sources, str | os.PathLike) else [Path(source) for source in sources]
    start, model, earlier = checkpoints.locate(weights, "detector"), load_detector(weights), load_taught(weights)
    if not isinstance(model, Detector):
        raise InputError(f"{start}: Mask R-CNN cannot be taught; use `repeats train`, or the default detector")
    settings = earlier or Taught([])
    settings = replace(
        settings, channel=settings.channel if channel is None else channel, z=settings.z if z is None else z
    )
    labelled = read_labelled(paths, settings.channel, settings.z)
    if len(labelled.kinds) > _MOST_KINDS:
        raise InputError(f"{paths[0]}: {len(labelled.kinds)} kinds are labelled, and at most {_MOST_KINDS} are taught")
    steps = steps or _STEPS + _STEPS_PER_KIND * len(labelled.kinds)

    with output_folder(Path(out), _RESULT, [start, *paths]) as folder:
        folder.require_empty(overwrite)
        folder.require_free([_WEIGHTS, _REPORT])
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            rng = np.random.default_rng(seed)
            taught, outcomes = _learn(model, load_calibration(weights), labelled, settings, steps, rng)
        notes = labelled.notes + [_UNCHECKED] * (outcomes[0].tuned is None)
        save_taught(folder.stage(_WEIGHTS), model, checkpoints.read_header(start), taught)
        report = {"pictures": len(labelled.pictures), "kinds": outcomes, "notes": notes}
        report |= {"channel": taught.channel, "z": taught.z, "steps": steps, "seed": seed}
        folder.stage_all({_REPORT: msgspec.json.format(msgspec.json.encode(report)) + b"\n"})
        folder.replace()
    return Teaching(Path(out), len(labelled.pictures), outcomes, notes)


def _learn(
    model: Detector,
    calibration: Calibration,
    labelled: LabelledSet,
    earlier: Taught,
    steps: int,
    rng: np.random.Generator,
) -> tuple[Taught, list[KindOutcome]]:
    """Kinds that were taught `earlier` stay as they are, unless the new labels teach them better."""
    lessons = list(map(Lesson, labelled.pictures, boxes_for(model, labelled.pictures)))
    stretch = earlier.stretch if earlier.kinds else stretch_of(lessons)
    lessons = lessons if stretch == 1 else [levelled(lesson) for lesson in lessons]
    lessons = with_held_out(with_magnifications(lessons, labelled.kinds), rng)
    shown = show_kinds(model, lessons, labelled.kinds, stretch, rng)
    starting = {kind.name: kind for kind in shown + earlier.kinds}

    kept, first = starting, None
    before = after = dict.fromkeys(starting, Mistakes())
    if any(lesson.held for lesson in lessons):
        number = max(min(round(_CROPS_PER_STEP * steps), _MOST_CROPS), len(shown))
        crops = list(_progress(make_crops(model, lessons, shown, stretch, number, rng), "looking", number))
        tuned = tune(model, shown, crops, _progress(range(steps), "learning"), steps, rng)
        tuned = [replace(kind, precedents=gather_precedents(kind, crops, rng)) for kind in tuned]
        del crops
        judge = Judge(model, calibration, lessons, max(kind.zoom for kind in shown), stretch)
        before = judge(list(starting.values()))
        kept, first, after = _no_worse(judge, starting, before, tuned)
    outcomes = [
        KindOutcome(
            name,
            sum(picture.kinds.count(name) for picture in labelled.pictures),
            before[name],
            first[name] if first else None,
            after[name],
            kept[name] is not starting[name],
        )
        for name in labelled.kinds
    ]
    return replace(earlier, kinds=list(kept.values()), stretch=stretch), outcomes


def _no_worse(
    judge: Judge, starting: dict[str, TaughtKind], before: dict[str, Mistakes], tuned: list[TaughtKind]
) -> tuple[dict[str, TaughtKind], dict[str, Mistakes], dict[str, Mistakes]]:
    """The kinds to keep, so that none does worse than `before`; the mistakes with all tuned, and with those kept.

    Kinds compete for objects, so each mixture of tuned and starting ones is judged anew.
    """
    trials = []
    while tuned:
        kinds = starting | {kind.name: kind for kind in tuned}
        trials.append(after := judge(list(kinds.values())))
        worse = {name for name in kinds if after[name].total > before[name].total}
        if not worse:
            return kinds, trials[0], after
        fewer = [kind for kind in tuned if kind.name not in worse]
        tuned = fewer if len(fewer) < len(tuned) else []
    return starting, trials[0], before
