"""Telling the user when a count should not be trusted, why, and what to try."""

from dataclasses import dataclass

import numpy as np

from training.counter.candidates import Candidates, Mark

_LEAST_SIZE = 5  # pixels across; below this even the greatest zoom shows little
_LEAST_UNDECIDED = 2  # fewer objects than this are no cause for doubt, however small the count


@dataclass(frozen=True)
class Doubts:
    """What a search knows that bears on doubt."""

    limit: float = 1.0  # of `undecided_share`
    had_exemplars: bool = False

    def explain(self, candidates: Candidates, chosen: np.ndarray) -> str | None:
        show = "mark examples that differ more, or correct a few objects and learn from them"
        if not self.had_exemplars:
            show = "mark one to three examples, or give the objects' size"
        if not len(chosen):
            return self._explain_zero(candidates, show)
        if (size := np.median(candidates.found[chosen].sizes)) < _LEAST_SIZE:
            return f"the objects are only {size:.0f} pixels across; use a picture of higher resolution"
        if (share := undecided_share(candidates, len(chosen))) > self.limit:
            undecided = round(share * len(chosen))
            return f"about {undecided} objects could go either way; look at the overlay, and {show}"
        return None

    def _explain_zero(self, candidates: Candidates, show: str) -> str:
        if (candidates.marks != Mark.OPEN).any():
            return "every object was removed or filtered out"
        if near := len(candidates.chosen(0.2)):
            return f"nothing is certain, though {near} things came near; raise the sensitivity, or {show}"
        if self.had_exemplars:
            return "nothing looks like the examples; check that the objects here have about their size in pixels"
        return f"nothing was seen to repeat; if something does, {show}"


def undecided_share(candidates: Candidates, total: int) -> float:
    """The number of wrong decisions that the scores themselves expect, over the count."""
    scores = candidates.found.scores[candidates.chosen(0.05)]
    undecided = float(np.minimum(scores, 1 - scores).sum())
    return undecided / max(total, 1) if undecided >= _LEAST_UNDECIDED else 0.0
