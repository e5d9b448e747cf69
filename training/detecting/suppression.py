"""Non-maximum suppression, by the overlap of masks."""

import numpy as np

from training.detecting.detections import PATCH, Detections, windows

SAME_OBJECT = 0.6  # detections from different searches are one object if they share more of the smaller's mask
_VOTING_SHARE = 0.25  # of a smaller object inside a larger; more would spare blobs that span parts of several
_STEP = 3  # every third sample of a mask is enough to measure an overlap
_PAIRS_AT_ONCE = 20_000


def neighbours(found: Detections) -> tuple[np.ndarray, np.ndarray]:
    """Parallel indices of the pairs (inner, outer) in which the centre of `inner` lies in the box of `outer`."""
    # Sorted by horizontal band and then by x, the centres in a box form one run for each band that it spans.
    band = float(np.median(found.sides[:, 1]))
    low = np.minimum(found.boxes[:, :2].min(0), found.centers.min(0))
    centers, boxes = found.centers - low.astype(float), found.boxes - np.tile(low.astype(float), 2)
    stride = max(boxes[:, 2].max(), centers[:, 0].max()) + 1
    keys = centers[:, 1] // band * stride + centers[:, 0]
    order = np.argsort(keys)
    spanning, bands = _ranges((boxes[:, 1] // band).astype(int), (boxes[:, 3] // band).astype(int) + 1)
    starts, stops = (np.searchsorted(keys[order], bands * stride + boxes[spanning, side]) for side in (0, 2))
    runs, places = _ranges(starts, stops)
    inner, outer = order[places], spanning[runs]
    within = (inner != outer) & (centers[inner, 1] >= boxes[outer, 1]) & (centers[inner, 1] <= boxes[outer, 3])
    return inner[within], outer[within]


def _ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of every range, after the index of its range."""
    lengths = stops - starts
    which = np.repeat(np.arange(len(starts)), lengths)
    return which, starts[which] + np.arange(len(which)) - (np.cumsum(lengths) - lengths)[which]


def shares_inside(found: Detections, inner: np.ndarray, outer: np.ndarray) -> np.ndarray:
    """For each pair: the share of the mask of `inner` that lies in the mask of `outer`."""
    corners = windows(found.boxes)
    along = (np.arange(_STEP // 2, PATCH, _STEP) + 0.5) / PATCH
    solid = found.masks > 0
    shares = np.zeros(len(inner))
    for start in range(0, len(inner), _PAIRS_AT_ONCE):
        part = np.s_[start : start + _PAIRS_AT_ONCE]
        mine, theirs = corners[inner[part], :, None], corners[outer[part], :, None]
        places = mine[:, :2] + (mine[:, 2:] - mine[:, :2]) * along
        places = (places - theirs[:, :2]) / (theirs[:, 2:] - theirs[:, :2]) * PATCH
        columns, rows = places.astype(int).clip(0, PATCH - 1).swapaxes(0, 1)
        in_columns, in_rows = ((places >= 0) & (places < PATCH)).swapaxes(0, 1)
        covered = solid[outer[part, None, None], rows[:, :, None], columns[:, None]]
        covered &= in_rows[:, :, None] & in_columns[:, None]
        own = solid[inner[part], _STEP // 2 :: _STEP, _STEP // 2 :: _STEP]
        shares[part] = (own & covered).sum((1, 2)) / own.sum((1, 2)).clip(1)
    return shares


def survivors(
    found: Detections, most_shared: float, sources: np.ndarray | None = None, nests: np.ndarray | None = None
) -> np.ndarray:
    """(N,) bool: the objects that repeat none of a higher score. `repeats` explains the arguments."""
    kept = np.ones(len(found), bool)
    pairs = repeats(found, most_shared, sources, nests)
    places = np.argsort(np.argsort(-found.scores, kind="stable"))
    pairs = np.take_along_axis(pairs, places[pairs].argsort(1), 1)
    for better, worse in pairs[places[pairs[:, 0]].argsort()].tolist():
        if kept[better]:
            kept[worse] = False
    return kept


def repeats(
    found: Detections, most_shared: float, sources: np.ndarray | None = None, nests: np.ndarray | None = None
) -> np.ndarray:
    """(P, 2) indices of the pairs in which more than `most_shared` of the smaller object lies in the larger.

    Objects with one number in (N,) `sources` never repeat each other. If their numbers in `nests` differ, an object of
    under a quarter of the other's area is a thing of its own, as a nucleus is in its cell.
    """
    if len(found) < 2 or (sources is not None and np.ptp(sources) == 0):
        return np.zeros((0, 2), int)
    areas = found.areas
    inner, outer = neighbours(found)
    rivals = areas[inner] <= areas[outer]
    if sources is not None:
        rivals &= sources[inner] != sources[outer]
    if nests is not None:
        rivals &= (4 * areas[inner] > areas[outer]) | (nests[inner] == nests[outer])
    inner, outer = inner[rivals], outer[rivals]
    return np.column_stack([inner, outer])[shares_inside(found, inner, outer) > most_shared]


def reconciled(found: Detections, levels: np.ndarray) -> np.ndarray:
    """(N,) scores, once the levels of zoom have had their say on each other's objects.

    An object that two levels both accept goes to the finer, for its outline. One that holds several likely objects
    of another level, as a dish holds colonies, cannot be an object if they are, so its odds are divided by theirs.
    """
    inner, outer = repeats(found, _VOTING_SHARE, levels).T
    odds = found.scores / (1 - found.scores).clip(1e-9)
    votes, best = np.log(odds[inner].clip(1)), np.zeros(len(found))
    np.maximum.at(best, outer, votes)  # the best may be the object itself
    odds = odds * np.exp(best - np.bincount(outer, votes, len(found)))

    alike = found.areas[inner] * shares_inside(found, inner, outer) > 0.5 * found.areas[outer]
    twins = np.column_stack([inner, outer])[alike]
    coarser, finer = np.take_along_axis(twins, levels[twins].argsort(1), 1).T
    coarser, finer = coarser[odds[finer] > 1], finer[odds[finer] > 1]
    np.maximum.at(odds, finer, odds[coarser])
    odds[coarser] = 0
    return odds / (1 + odds)


def claimed_share(found: Detections, others: Detections) -> float:
    """The share of `found` that repeats any of `others`."""
    both = Detections.join([part.undescribed for part in (found, others)])
    pairs = repeats(both, SAME_OBJECT, (np.arange(len(both)) >= len(found)).astype(int))
    return len(np.unique(pairs.min(1))) / len(found)
