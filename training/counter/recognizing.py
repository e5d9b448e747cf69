"""Counting taught kinds in a picture whose magnification is not known."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import structs

from training.counter import matching
from training.counter.calibration import Calibration, sigmoid
from training.counter.candidates import Candidates
from training.counter.taught import Precedents, Taught, TaughtKind, peak_log_odds
from training.counter.verifier import Verifier
from training.detecting.center_view import CenterView
from training.detecting.detections import Detections
from training.detecting.finder import MAX_ZOOM, Finder, Prompt, Proposals, geometric_mean
from training.detecting.survey import busiest
from training.networks.loading import Model
from training.networks.tuned import TunedTemplate

_OTHER_MAGNIFICATIONS = 2.2 ** np.array([-2, -1, 1, 2])
_SAME_MAGNIFICATION = 1.35  # within this factor, the network copes without another zoom
_SURE = 0.7  # where the best peaks are this high as taught, no other magnification is tried
_BEST_PEAKS, _LEAST_PEAK = 4, 0.25
_SURPRISE = 0.08  # by which the best peaks must be higher, for each e-fold change of magnification
_PROBE, _LEAST_SIDE = 288, 48  # in the network's pixels
_OVERSIZE = 2.0  # times the largest that was labelled: anything larger is something else


class _Sight(NamedTuple):
    sureness: float  # the mean of the best peaks
    magnification: float  # that the sizes of the objects suggest


class _TunedVerifier(Verifier):
    """A tuned head has seen what is not of the kind, so its peaks and precedents decide, and not the exemplars."""

    def __init__(self, proposals: Proposals, precedents: Precedents | None) -> None:
        super().__init__(proposals)
        self.precedents = precedents

    def probabilities(self, exemplars: Detections, calibration: Calibration, discovered: bool = False) -> np.ndarray:
        correction = self.precedents.correction(self.found) if self.precedents else 0
        return sigmoid(peak_log_odds(self.found.scores) + correction)


def count_taught(
    model: Model, image: np.ndarray, taught: Taught, calibration: Calibration, size: float | None = None
) -> tuple[Candidates, float]:
    """The candidates, and the usual side of their boxes in pixels, which is found unless `size` gives it."""
    # Long things that were taught lying level are shown stretched, which suits upright ones only if they are turned.
    images = [image] if taught.stretch == 1 else [image, np.ascontiguousarray(image.swapaxes(0, 1))]
    finders = [Finder(model, pixels, stretch=taught.stretch) for pixels in images]
    usual = geometric_mean(np.array([kind.size for kind in taught.kinds]))
    sights = [
        _look(finder, taught.kinds, size / usual, whole=True) if size else _best_sight(finder, taught.kinds)
        for finder in finders
    ]
    best = int(np.argmax([sight.sureness for sight in sights]))
    magnification = size / usual if size else sights[best].magnification
    candidates = recognize(finders[best], taught.kinds, magnification, calibration)
    return replace(candidates, found=_transposed(candidates.found)) if best else candidates, usual * magnification


def _transposed(found: Detections) -> Detections:
    centers, boxes = found.centers[:, [1, 0]], found.boxes[:, [1, 0, 3, 2]]
    return replace(found, centers=centers, boxes=boxes, masks=np.ascontiguousarray(found.masks.swapaxes(1, 2)))


def recognize(finder: Finder, kinds: list[TaughtKind], magnification: float, calibration: Calibration) -> Candidates:
    """`magnification` is that of this picture, beside the labelled ones'."""
    prompts = [Prompt(kind.template, kind.exemplars, _zoom(kind, magnification)) for kind in kinds]
    verified = []
    for kind, proposals in zip(kinds, matching.proposals_for(finder, prompts), strict=True):
        fits = _box_sizes(proposals.found) < _OVERSIZE * kind.largest * magnification
        found, is_tuned = proposals.found[fits], isinstance(kind.template, TunedTemplate)
        proposals = replace(proposals, found=found, levels=proposals.levels[fits])
        verifier = _TunedVerifier(proposals, kind.precedents) if is_tuned and fits.any() else None
        # A short tuning leaves the density too uneven to part detections by.
        own = structs.replace(calibration, crowding_gain=0) if is_tuned else calibration
        verified.append(matching.verify(proposals, kind.exemplars, own, verifier))
    return matching.pooled(verified, [kind.name for kind in kinds])


def find_magnification(finder: Finder, kinds: list[TaughtKind]) -> float:
    """How many times as large the objects are here as in the labelled pictures."""
    return _best_sight(finder, kinds).magnification


def _best_sight(finder: Finder, kinds: list[TaughtKind]) -> _Sight:
    best = _look(finder, kinds, 1, whole=True)
    if best.sureness < _SURE:
        sights = [best, *(_look(finder, kinds, other) for other in _OTHER_MAGNIFICATIONS.tolist())]
        best = max(sights, key=lambda sight: sight.sureness - _SURPRISE * abs(math.log(sight.magnification)))
    return best if abs(math.log(best.magnification)) > math.log(_SAME_MAGNIFICATION) else _Sight(best.sureness, 1)


def _look(finder: Finder, kinds: list[TaughtKind], magnification: float, whole: bool = False) -> _Sight:
    scores, ratios = [np.zeros(0)], [np.zeros(0)]
    for zoom in {kind.zoom for kind in kinds}:
        wanted = zoom / magnification
        if not whole and (wanted > 1.5 * MAX_ZOOM or wanted * max(finder.image.shape) < _LEAST_SIDE):
            continue
        view = _sample(finder, min(wanted, MAX_ZOOM), whole)
        for kind in (kind for kind in kinds if kind.zoom == zoom):
            found = view.proposals(_LEAST_PEAK, kind.template)
            scores.append(found.scores)
            ratios.append(_box_sizes(found) / kind.size)
    score, ratio = np.concatenate(scores), np.concatenate(ratios)
    if not len(score):
        return _Sight(0, 1)
    order = np.argsort(ratio)
    weights = np.cumsum(score[order] ** 4)
    median = ratio[order][np.searchsorted(weights, weights[-1] / 2)]
    return _Sight(float(np.sort(score)[-_BEST_PEAKS:].mean()), float(median))


def _sample(finder: Finder, zoom: float, whole: bool) -> CenterView:
    """The whole picture, which the finder keeps for counting, or else its busiest part."""
    if whole and finder.fits_a_block(finder.whole, zoom):
        view = finder.view(zoom, finder.whole)
        assert isinstance(view, CenterView)
        return view
    window = busiest(finder.image, round(_PROBE * (3 if whole else 1) / zoom))
    return CenterView(finder.model, finder.image, zoom, window, finder.stretch)


def _zoom(kind: TaughtKind, magnification: float) -> float:
    return min(kind.zoom / magnification, MAX_ZOOM)


def _box_sizes(found: Detections) -> np.ndarray:
    return np.sqrt(found.sides.prod(1))
