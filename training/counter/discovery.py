"""Counting with no exemplar: the surest objects of each kind serve as its exemplars."""

from dataclasses import dataclass, replace

import numpy as np

from training.counter.calibration import Calibration, Cues, log_odds, sigmoid
from training.counter.candidates import Candidates
from training.counter.grouping import KIND_GAP, cluster
from training.counter.matching import Verified, pooled, proposals_for, verify
from training.counter.sizes import like_sizes
from training.counter.verifier import Verifier
from training.detecting import survey
from training.detecting.detections import Detections
from training.detecting.finder import Finder, Prompt, Proposals, geometric_mean
from training.detecting.suppression import SAME_OBJECT, claimed_share, reconciled, survivors

LEAST_SEED_SCORE = 0.3
_HOPELESS = 0.22  # exemplars that score this much below the surest kind's are not worth a search
_SAMPLE_SIDE = 900  # of the part of a very large picture in which exemplars are sought, in the network's pixels
_FAR_LARGER = 3  # a kind of this many times the size would be seen in pieces, and gets a zoom of its own
_MOST_KINDS, _EXEMPLARS = 6, 4
_MOST_COMPARED = 400  # of a cluster's members, the surest
_SAME_KIND = 0.6  # a kind is part of a more prominent one that also claims this share of its objects
_INCLUDED = 0.8  # and it is a looser view of one if it claims this share of that one's
_SPREADS = 2  # unless their embeddings are this many spreads apart, as those of two exact colours of one shape are
_TIGHT = 0.25  # exact copies' embeddings spread less than this. More would part natural things by their shade
_LEAST_SHARE = 0.2  # of a kind, for a second one within it. Less would part off those that the edge cuts


@dataclass(frozen=True)
class FoundKind:
    """A kind that was discovered, before it is known whether it is worth counting."""

    spread: float  # of the embeddings in the cluster that its exemplars came from
    exemplars: Detections  # with their unprompted scores
    peaks: np.ndarray  # of all its proposals, before they were verified
    verified: Verified
    members: Detections  # its likely objects


def discover(finder: Finder, size: float, calibration: Calibration, any_size: bool) -> Candidates:
    """The things that repeat at about `size` pixels across and, with `any_size`, larger and smaller ones."""
    kinds = find_kinds(finder, size, calibration)
    kinds = distinct([kind for kind in kinds if any_size or like_sizes(geometric_mean(kind.members.sizes), size)])
    chances = sigmoid(log_odds(kind_cues(kinds), calibration.kinds)) if kinds else np.zeros(0)
    # No object is surer than its kind, so a higher sensitivity also brings in doubtful kinds.
    capped = [
        replace(kind.verified, found=replace(kind.verified.found, scores=_capped(kind.verified.found.scores, chance)))
        for kind, chance in zip(kinds, chances, strict=True)
    ]
    parts = [part for kind in capped for part in _parted(kind)]
    return pooled(parts, [None] * len(parts))


def _parted(kind: Verified) -> list[Verified]:
    """A loose search may take in a second kind. Tight clusters of embeddings that lie far apart show it."""
    embeddings = _likely(kind).embeddings
    if not len(embeddings):
        return [kind]
    numbers = cluster(embeddings, KIND_GAP)
    is_large = np.bincount(numbers) >= max(_EXEMPLARS, _LEAST_SHARE * len(numbers))
    clusters = [embeddings[numbers == number] for number in np.flatnonzero(is_large)]
    if len(clusters) < 2 or max(np.linalg.norm(members.std(0)) for members in clusters) > _TIGHT:
        return [kind]
    means = np.array([members.mean(0) for members in clusters])
    nearest = np.linalg.norm(kind.found.embeddings[:, None] - means, axis=2).argmin(1)
    return [Verified(kind.found[nearest == number], kind.sources[nearest == number]) for number in range(len(means))]


def _capped(scores: np.ndarray, chance: float) -> np.ndarray:
    return scores if chance > 0.5 else scores * chance


def find_kinds(finder: Finder, size: float, calibration: Calibration) -> list[FoundKind]:
    """The surest first. Several may be the same."""
    zoom = finder.zoom_for(size)
    sample = finder
    if not finder.fits_a_block(finder.whole, zoom):  # its features are not kept, and would have to be computed twice
        left, top, right, bottom = survey.busiest(finder.image, round(_SAMPLE_SIDE / zoom))
        sample = Finder(finder.model, finder.image[top:bottom, left:right], finder.descriptor)
    seeds = choose_seeds(sample.proposals(zoom)[0], size, calibration)
    surest = max((exemplars.scores.mean() for _, exemplars in seeds), default=0)
    seeds = [seed for seed in seeds if seed[1].scores.mean() > surest - _HOPELESS]
    if not seeds:
        return []
    prompts = []
    for _, exemplars in seeds:
        own_size = geometric_mean(exemplars.sizes)
        own_zoom = finder.zoom_for(own_size) if own_size > _FAR_LARGER * size else zoom
        prompts.append(sample.prompt(exemplars.boxes, own_zoom, loose=True))
    # The unprompted head goes along, since only it hints at objects that are far smaller than the exemplars.
    _, *searches = proposals_for(finder, [Prompt(None, Detections.empty(), zoom), *prompts])
    kinds: list[FoundKind] = []
    for (spread, exemplars), prompt, proposals in zip(seeds, prompts, searches, strict=True):
        verified = verify(proposals, prompt.exemplars, calibration, discovered=True)
        kinds.append(FoundKind(spread, exemplars, proposals.found.scores, verified, _likely(verified)))
    return sorted((kind for kind in kinds if len(kind.members) > 1), key=lambda kind: -kind.exemplars.scores.mean())


def _likely(kind: Verified) -> Detections:
    likely = kind.found.scores > 0.5
    return kind.found[likely][survivors(kind.found[likely], SAME_OBJECT, kind.sources[likely])]


def seed_weights(found: Detections, size: float) -> np.ndarray:
    """(N,) how much each object speaks for its kind: by its score, most of all, and by being of the wanted size."""
    return found.scores**4 * np.exp(-(np.log(found.sizes / size) ** 2))


def choose_seeds(seen: Proposals, size: float, calibration: Calibration) -> list[tuple[float, Detections]]:
    """Its cluster's spread, and exemplars, for each kind that unprompted proposals may hold.

    The embeddings part the kinds that differ plainly. Within one cluster, sure objects that the first exemplars do not
    account for, as fruit among leaves, give further ones.
    """
    found = replace(seen.found, scores=reconciled(seen.found, seen.levels))
    sure = np.flatnonzero(found.scores > LEAST_SEED_SCORE)
    sure = sure[survivors(found[sure], SAME_OBJECT, seen.levels[sure])]
    if len(sure) < 2:
        return []
    verifier, weights = Verifier(seen), seed_weights(found, size)
    clusters = cluster(found.embeddings[sure], KIND_GAP)
    waiting = [sure[clusters == number] for number in range(clusters.max() + 1)]
    seeds: list[tuple[float, Detections]] = []
    while len(seeds) < _MOST_KINDS and (waiting := [members for members in waiting if len(members) > 1]):
        waiting.sort(key=lambda members: weights[members].sum())
        members = waiting.pop()
        picks = members[most_typical(verifier.looks.whitened[members], weights[members])]
        whole_cluster = found.embeddings[sure[clusters == clusters[sure == picks[0]]]]
        seeds.append((float(np.linalg.norm(whole_cluster.std(0))), found[picks]))
        is_claimed = verifier.probabilities(found[picks], calibration, discovered=True) > 0.5
        left = members[~is_claimed[members] & (found.scores[members] > 0.5)]
        waiting.append(np.setdiff1d(left, picks))
    return seeds


def most_typical(looks: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Indices of a few sure objects that look alike, and like many others."""
    compared = np.argsort(-weights, kind="stable")[:_MOST_COMPARED]
    looks, weights = looks[compared], weights[compared]
    likeness = (looks @ looks.T).clip(0) ** 2
    np.fill_diagonal(likeness, 0)
    first = int((weights * (likeness @ weights)).argmax())
    fitness = weights * np.sqrt(likeness[first])
    fitness[first] = np.inf
    return compared[np.argsort(-fitness, kind="stable")[:_EXEMPLARS]]


def distinct(kinds: list[FoundKind]) -> list[FoundKind]:
    """Without those that find an earlier kind again, or its parts, or groups of it."""
    kept: list[FoundKind] = []
    for kind in kinds:
        if not any(_repeats(kind, earlier) for earlier in kept):
            kept.append(kind)
    return kept


def _repeats(kind: FoundKind, earlier: FoundKind) -> bool:
    claimed = claimed_share(kind.members, earlier.members)
    if not like_sizes(geometric_mean(kind.members.sizes), geometric_mean(earlier.members.sizes)):
        return claimed > _SAME_KIND
    included = claimed_share(earlier.members, kind.members)
    if min(claimed, included) > _INCLUDED:  # the same objects, which two kinds would share out by chance
        return True
    gap = np.linalg.norm(kind.exemplars.embeddings.mean(0) - earlier.exemplars.embeddings.mean(0))
    are_alike = bool(gap < KIND_GAP + _SPREADS * max(kind.spread, earlier.spread))
    return are_alike and (claimed > _SAME_KIND or included > _INCLUDED)


def kind_cues(kinds: list[FoundKind]) -> Cues:
    seed_scores = np.array([kind.exemplars.scores.mean() for kind in kinds])
    return {
        "bias": np.ones(len(kinds)),
        "seed_score": seed_scores,
        "seed_deficit": seed_scores - seed_scores.max(),
        "peak": np.array([np.sort(kind.peaks)[-len(kind.members) :].mean() for kind in kinds]),
        "clarity": np.array([np.average(kind.peaks, weights=kind.peaks) for kind in kinds]),
        "decidedness": np.log([len(kind.members) / kind.verified.found.scores.sum() for kind in kinds]),
    }
