"""Counting the kinds that exemplars show."""

from dataclasses import dataclass, replace

import numpy as np

from training.counter import crowding
from training.counter.calibration import Calibration
from training.counter.candidates import Candidates
from training.counter.verifier import Verifier
from training.detecting.detections import SAME_BOX, Detections, box_overlaps
from training.detecting.finder import Finder, Prompt, Proposals
from training.detecting.suppression import reconciled

_DRAWN_SCORE = 0.999  # of an object that the user drew a box around


@dataclass(frozen=True)
class Verified:
    """The proposals of one kind, with probabilities for scores and with whitened looks."""

    found: Detections
    sources: np.ndarray  # (N,) a number for each proposal, which the parts of a crowded one share


def match(
    finder: Finder, prompts: list[Prompt], names: list[str], calibration: Calibration, drawn_here: bool
) -> Candidates:
    """The objects like each prompt's exemplars, which are counted too if they were `drawn_here`, on this picture."""
    kinds = []
    for prompt, proposals in zip(prompts, proposals_for(finder, prompts), strict=True):
        kind = verify(proposals, prompt.exemplars, calibration)
        kinds.append(with_drawn(kind, prompt, proposals) if drawn_here else kind)
    return pooled(kinds, list(names))


def verify(
    proposals: Proposals,
    exemplars: Detections,
    calibration: Calibration,
    verifier: Verifier | None = None,
    discovered: bool = False,
) -> Verified:
    """`verifier` is that of these proposals, if it is at hand. `discovered` is as in `Verifier.probabilities`."""
    if not len(proposals.found):
        return Verified(proposals.found, np.zeros(0, int))
    verifier = verifier or Verifier(proposals)
    scores = verifier.probabilities(exemplars, calibration, discovered)
    found = replace(proposals.found, scores=scores, looks=verifier.looks.whitened)
    found = replace(found, scores=reconciled(found, proposals.levels))
    parts = crowding.parts_of(found, proposals.found.scores, calibration)
    return Verified(crowding.split(found, parts), np.repeat(np.arange(len(found)), parts))


def proposals_for(finder: Finder, prompts: list[Prompt]) -> list[Proposals]:
    """For each prompt. Those of one zoom share the backbone's work."""
    by_kind: dict[int, Proposals] = {}
    for zoom in {prompt.zoom for prompt in prompts}:
        templates = {kind: prompt.template for kind, prompt in enumerate(prompts) if prompt.zoom == zoom}
        by_kind |= zip(templates, finder.proposals(zoom, list(templates.values())), strict=True)
    return [by_kind[kind] for kind in range(len(prompts))]


def with_drawn(kind: Verified, prompt: Prompt, proposals: Proposals) -> Verified:
    """With the exemplars themselves sure to be counted."""
    found, sources = kind.found, kind.sources
    for index, box in enumerate(prompt.exemplars.boxes):
        overlaps = box_overlaps(found.boxes, box)
        if overlaps.max(initial=0) > SAME_BOX:
            best = np.argmax(np.where(overlaps > SAME_BOX, overlaps + found.scores, 0))
            found = replace(found, scores=np.maximum(found.scores, _DRAWN_SCORE * (np.arange(len(found)) == best)))
        else:
            missed = prompt.exemplars[[index]]
            missed = replace(missed, scores=np.full(1, _DRAWN_SCORE), looks=proposals.whitened(missed.looks))
            found, sources = Detections.join([found, missed]), np.append(sources, sources.max(initial=0) + 1)
    return Verified(found, sources)


def pooled(kinds: list[Verified], names: list[str | None]) -> Candidates:
    """Each of `kinds` under its name."""
    found = Detections.join([kind.found.of_kind(number) for number, kind in enumerate(kinds)])
    sources = np.concatenate([np.zeros(0, int), *(kind.sources for kind in kinds)])
    return Candidates.of(found, names, sources * len(kinds) + found.kinds)
