"""Deciding which proposals are of the exemplars' kind, by their likeness in the frozen features.

Two logistic models do it. The first compares each proposal with the exemplars. Three exemplars say little about how
much a kind varies, so the second compares it with all that the first accepted.
"""

from dataclasses import dataclass

import numpy as np

from training.counter.calibration import Calibration, Cues, log_odds, logit, sigmoid
from training.counter.grouping import KIND_GAP, cluster
from training.detecting.detections import Detections
from training.detecting.finder import Proposals

_LATE = 1  # the part of a look that the backbone's last block gives
_LIKELY = 0.35  # proposals of a lower peak would fill the gaps between clusters
_MOST_ANCHORS = 600  # proposals that the others are compared with, so that time stays linear
_BEST = 6  # likeness is also measured from that of this rank, which the exemplars themselves do not fill
_NEARNESS = 10  # how fast a neighbour's say falls with the cosine
# Few accepted objects and low peaks make the second round lenient. Without floors, it would find an absent kind.
_FEW, _LEAST_USUAL_PEAK = 10, -0.3
_SURENESS = 6  # the power of the peak that leaves weight only on the surest proposals
_LEAST_VARIANCE = 0.02  # of log sizes: about what the outlines' own errors give


@dataclass(frozen=True)
class Looks:
    """Unit vectors of N objects."""

    late: np.ndarray  # (N, C) the backbone's deepest features as they are
    whitened: np.ndarray  # (N, D) all frozen features, without what is common in the picture

    @classmethod
    def of(cls, found: Detections, proposals: Proposals) -> "Looks":
        return cls(proposals.parts(found.looks)[_LATE], proposals.whitened(found.looks))


class Verifier:
    """Judges one set of proposals, against any exemplars."""

    def __init__(self, proposals: Proposals) -> None:
        self.proposals, self.found = proposals, proposals.found
        self.looks = Looks.of(self.found, proposals)

    def probabilities(self, exemplars: Detections, calibration: Calibration, discovered: bool = False) -> np.ndarray:
        """(N,) that each is of the exemplars' kind. They were `discovered` if the counter chose them itself."""
        cues = self.second_cues(self.first_cues(exemplars), exemplars, calibration, discovered)
        return sigmoid(log_odds(cues, calibration.second_round))

    def first_cues(self, exemplars: Detections) -> Cues:
        shown, scores = Looks.of(exemplars, self.proposals), self.found.scores
        whitened = self.looks.whitened @ shown.whitened.mean(0)
        return {
            "bias": np.ones(len(scores)),
            "peak": logit(scores),
            "clarity": np.average(scores, weights=scores),
            "likeness": -np.log(1.02 - self.looks.late @ shown.late.mean(0)),
            "whitened_likeness": whitened - np.sort(whitened)[-_BEST:][0],
            "separation": self._separations(exemplars),
            "coarser_level": self.proposals.levels < 0,
        }

    def _separations(self, exemplars: Detections) -> np.ndarray:
        """(N,) the gap between the cluster of each proposal's embedding and the exemplars', if its peaks are lower too.

        A kind that varies leaves no gap, and another kind does. An embedding tells size as it was shown, so those of
        other levels cannot be compared.
        """
        main = self.proposals.levels == 0
        likely = self.found[main & (self.found.scores > _LIKELY)]
        points = np.vstack([exemplars.embeddings, likely.embeddings])
        clusters = cluster(points, KIND_GAP)
        members = [points[clusters == number] for number in range(clusters.max() + 1)]
        means = np.array([part.mean(0) for part in members])
        spreads = np.array([np.linalg.norm(part.std(0)) for part in members])
        # The surest proposals stand for the kind too, since an exemplar may be atypical, or from another picture.
        surest = len(exemplars) + np.argsort(-likely.scores, kind="stable")[: _BEST // 2]
        own = np.unique(clusters[np.append(np.arange(len(exemplars)), surest)])
        gaps = np.linalg.norm(means[:, None] - means[own], axis=2) - np.maximum(spreads[:, None], spreads[own])
        nearest = (self.found.embeddings @ means.T - (means**2).sum(1) / 2).argmax(1)
        peaks = np.bincount(clusters[len(exemplars) :], logit(likely.scores), len(means))
        sizes = np.bincount(clusters[len(exemplars) :], minlength=len(means))
        peaks = peaks / sizes.clip(1)
        deficits = (peaks[own].max() - peaks).clip(0, 1) * (sizes > 1)
        return main * ((gaps.min(1) - KIND_GAP).clip(0) * deficits)[nearest]

    def second_cues(self, first_cues: Cues, exemplars: Detections, calibration: Calibration, discovered: bool) -> Cues:
        first = log_odds(first_cues, calibration.first_round)
        weights = sigmoid(first) ** 2 + 1e-6
        log_sizes, levels = np.log(self.found.sizes), self.proposals.levels
        typicality = self._typicality(weights)
        spread = np.sqrt(_variance(log_sizes, weights) + _LEAST_VARIANCE)
        sure_spread = np.sqrt(_variance(log_sizes, weights * self.found.scores**_SURENESS) + _LEAST_VARIANCE)
        return {
            **{name: first_cues[name] for name in ("bias", "peak", "separation")},
            # Blur and crowding lower every peak of a picture, so a peak is judged beside the accepted ones.
            "usual_peak": np.average(first_cues["peak"], weights=weights).clip(_LEAST_USUAL_PEAK),
            "mass": self.found.masses.clip(0, 1),
            "typicality": typicality,
            "typicality_in_mixed_sizes": typicality * sure_spread,  # looks change with size, so it says less there
            "neighbours": self._neighbours_say(first.clip(-4, 4)),
            "fewness": 1 / np.sqrt(sigmoid(first[levels == 0]).sum().clip(_FEW)),
            "stray_sizes": spread - sure_spread,  # a sign that the first round let other things in
            "oversize": (log_sizes - np.log(exemplars.sizes).mean()).clip(0, 2),
            "finer_level": levels > 0,
            # Discovered exemplars are the most typical of their kind, and so show less of its range than a user's do.
            "discovered": np.array(discovered),
        }

    def _typicality(self, weights: np.ndarray) -> np.ndarray:
        """(N,) each proposal's mean cosine to the other accepted ones, as a z-score among them."""
        whitened = self.looks.whitened
        likeness = (whitened @ (weights @ whitened) - weights) / (weights.sum() - weights + 1e-3)
        likeness -= np.average(likeness, weights=weights)
        return (likeness / np.sqrt(_variance(likeness, weights) + 1e-3)).clip(-6, 3)

    def _neighbours_say(self, logits: np.ndarray) -> np.ndarray:
        """(N,) the mean of `logits` over the proposals that look most like each."""
        anchors = np.arange(0, len(logits), len(logits) // _MOST_ANCHORS + 1)
        cosines = self.looks.late @ self.looks.late[anchors].T
        cosines[anchors, np.arange(len(anchors))] = -1
        weights = np.exp(_NEARNESS * (cosines - cosines.max(1, keepdims=True))) * self.found.scores[anchors]
        return weights @ logits[anchors] / weights.sum(1)


def _variance(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights))
