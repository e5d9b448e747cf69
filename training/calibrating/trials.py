"""Proposals for exemplars on labelled pictures, made once and then judged under many calibrations."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from training.counter import discovery
from training.counter.calibration import Calibration, Cues
from training.counter.matching import Verified, proposals_for, verify
from training.counter.sizes import size_cues
from training.counter.verifier import Verifier
from training.detecting import survey
from training.detecting.finder import Finder, Prompt, Proposals, box_size, geometric_mean, stretch_for
from training.evaluation.counting import match_kind
from training.evaluation.examples import EXEMPLARS, Example, TrueObjects
from training.networks.loading import Model

_LIKE_SIZES = 1.3  # exemplars from another picture are tried if their size is within this factor of its own


@dataclass(frozen=True)
class Trial:
    """One kind in one picture, shown one way."""

    subset: str
    picture: str
    truth: TrueObjects
    shown_by: str  # "own" exemplars, "one" of them, those of an "earlier" picture, or "discovered" ones
    prompt: Prompt
    proposals: Proposals

    @cached_property
    def verifier(self) -> Verifier:
        return Verifier(self.proposals)

    @cached_property
    def first_cues(self) -> Cues:
        return self.verifier.first_cues(self.prompt.exemplars)

    def second_cues(self, calibration: Calibration) -> Cues:
        return self.verifier.second_cues(self.first_cues, self.prompt.exemplars, calibration, self.is_discovered)

    def verify(self, calibration: Calibration) -> Verified:
        return verify(self.proposals, self.prompt.exemplars, calibration, self.verifier, self.is_discovered)

    @property
    def is_discovered(self) -> bool:
        return self.shown_by == "discovered"

    @cached_property
    def labels(self) -> np.ndarray:
        """(N,) bool: which proposals are true objects. Of two at one object, the main level's or the surer is."""
        found, main = self.proposals.found, self.proposals.levels == 0
        return _matched(found.boxes, self.truth, (found.scores + main) / 2)

    @cached_property
    def is_second_sight(self) -> np.ndarray:
        """(N,) bool: another level's proposal of an object that the main one has. It is neither right nor wrong."""
        found, others = self.proposals.found, self.proposals.levels != 0
        again = np.zeros(len(found), bool)
        again[others] = _matched(found.boxes[others], self.truth, found.scores[others])
        return again & ~self.labels


def _matched(boxes: np.ndarray, truth: TrueObjects, preference: np.ndarray) -> np.ndarray:
    return np.isin(np.arange(len(boxes)), match_kind(boxes, truth, preference)[1])


def trials(model: Model, examples: Iterable[Example]) -> Iterator[Trial]:
    """Each kind as it is shown: by all of a picture's exemplars, by one, by another picture's, or by discovery."""
    earlier: dict[tuple[str, str], Prompt] = {}
    for number, example in enumerate(examples):
        exemplars = {name: np.array(boxes, float) for name, boxes in example.exemplars().items()}
        if not exemplars:
            continue
        finder = Finder(model, example.load(), stretch=stretch_for(list(exemplars.values())))
        shown = []
        for (name, boxes), own in zip(exemplars.items(), finder.prompts(list(exemplars.values())), strict=True):
            shown.append((name, "own", own))
            other = earlier.get((example.subset, name))
            if number % 2 and other and _alike(other, own):
                shown.append((name, "earlier", replace(other, zoom=own.zoom)))
            else:
                shown.append((name, "one", finder.prompt(boxes[:1], own.zoom)))
            earlier[example.subset, name] = own
            if discovered := _discovered_prompt(finder, own, example.kinds[name]):
                shown.append((name, "discovered", discovered))
        for (name, shown_by, prompt), proposals in zip(
            shown, proposals_for(finder, [p for *_, p in shown]), strict=True
        ):
            yield Trial(example.subset, example.name, example.kinds[name], shown_by, prompt, proposals)


def _discovered_prompt(finder: Finder, own: Prompt, truth: TrueObjects) -> Prompt | None:
    """The exemplars that discovery would choose among the kind's objects."""
    (seen,) = finder.proposals(own.zoom)
    sure = seen.found[(seen.levels == 0) & (seen.found.scores > discovery.LEAST_SEED_SCORE)]
    members = sure[_matched(sure.boxes, truth, sure.scores)]
    if len(members) < 2:
        return None
    weights = discovery.seed_weights(members, geometric_mean(own.exemplars.sizes))
    picks = discovery.most_typical(seen.whitened(members.looks), weights)
    return finder.prompt(members.boxes[picks], own.zoom, loose=True)


def with_exemplars(model: Model, example: Example) -> Example:
    """Where objects are labelled by dots alone, the loneliest get boxes, of the size that the detector sees best."""
    if example.exemplars() or not example.total or not (levels := list(survey.levels(Finder(model, example.load())))):
        return example
    half = levels[int(size_cues(levels)["clarity"].argmax())].size / 2
    kinds = {}
    for name, kind in example.kinds.items():
        if kind.points is not None and kind.count > 1:
            room = KDTree(kind.points).query(kind.points, 2)[0][:, 1]
            points = kind.points[np.argsort(-room)[:EXEMPLARS]]
            kinds[name] = replace(kind, exemplars=np.hstack([points - half, points + half]).tolist())
    return replace(example, kinds=kinds)


def _alike(first: Prompt, second: Prompt) -> bool:
    ratios = box_size(first.exemplars.boxes) / box_size(second.exemplars.boxes), first.zoom / second.zoom
    return all(1 / _LIKE_SIZES < ratio < _LIKE_SIZES for ratio in ratios)
