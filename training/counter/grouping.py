"""From embeddings to groups: coarser and finer ones, and the paper's search for a preference that parts the seeds."""

import warnings

import numpy as np

DEFAULT_GRANULARITY = 0.5
KIND_GAP = 0.27  # between unit vectors: clusters nearer than this, beyond their own spread, are one kind
_COARSEST_SPLIT, _FINEST_SPLIT = 0.6, 0.02  # the gaps that part a kind just above the default granularity, and at 1
_CELLS = 48  # the most clusters that one kind or picture is parted into
_MOST_PROPAGATED = 240  # affinity propagation is quadratic; further objects join the nearest of its exemplars


def regrouped(embeddings: np.ndarray, kinds: np.ndarray, granularity: float) -> np.ndarray:
    """A group number for each object: its kind's at the default granularity, merged below it and split above."""
    groups = np.unique(kinds, return_inverse=True)[1]
    if granularity == DEFAULT_GRANULARITY or not len(groups):
        return groups
    if granularity < DEFAULT_GRANULARITY:
        return _merge(embeddings, groups, 2 * (1 - granularity / DEFAULT_GRANULARITY) ** 1.5)  # no gap exceeds 2
    fineness = (granularity - DEFAULT_GRANULARITY) / (1 - DEFAULT_GRANULARITY)
    gap = _COARSEST_SPLIT * (_FINEST_SPLIT / _COARSEST_SPLIT) ** fineness
    parts = np.zeros(len(groups), int)
    for group in range(groups.max() + 1):
        parts[groups == group] = cluster(embeddings[groups == group], gap)
    return np.unique(groups * _CELLS + parts, return_inverse=True)[1]


def cluster(embeddings: np.ndarray, gap: float) -> np.ndarray:
    """A cluster number for each of (N, D) unit vectors: cells around far-apart points, joined across small gaps."""
    first = int((embeddings @ embeddings.mean(0)).argmax())
    centers = embeddings[_farthest_points(embeddings, [first], min(_CELLS, len(embeddings)))]
    cells = np.unique((embeddings @ centers.T).argmax(1), return_inverse=True)[1]
    return _merge(embeddings, cells, gap)


def _farthest_points(embeddings: np.ndarray, picks: list[int], count: int) -> list[int]:
    """`picks`, then one by one the point farthest from those picked, so that a rare kind among thousands is there."""
    picks, nearest = list(picks), (embeddings @ embeddings[picks].T).max(1)
    while len(picks) < count:
        picks.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, embeddings @ embeddings[picks[-1]])
    return picks


def _merge(embeddings: np.ndarray, labels: np.ndarray, gap: float) -> np.ndarray:
    """Join clusters, the nearest first, while the distance of their means less their spread is at most `gap`."""
    counts = np.bincount(labels).astype(float)
    sums = np.zeros((len(counts), embeddings.shape[1]))
    np.add.at(sums, labels, embeddings)
    while len(counts) > 1:
        means = sums / counts[:, None]
        scatter = counts * (1 - (means**2).sum(1)).clip(0)  # the embeddings have unit length
        spread = np.sqrt((scatter[:, None] + scatter) / (counts[:, None] + counts))
        gaps = np.sqrt(_squared_distances(means, means)) - spread
        np.fill_diagonal(gaps, np.inf)
        first, second = sorted(divmod(int(gaps.argmin()), len(gaps)))
        if gaps[first, second] > gap:
            break
        sums[first] += sums[second]
        counts[first] += counts[second]
        sums, counts = np.delete(sums, second, 0), np.delete(counts, second)
        labels = np.where(labels == second, first, labels - (labels > second))
    return labels


def _squared_distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return ((points**2).sum(1)[:, None] + (others**2).sum(1) - 2 * points @ others.T).clip(0)


def seeded_kinds(embeddings: np.ndarray, seeds: np.ndarray, seed_kinds: np.ndarray) -> np.ndarray:
    """SIMCO's protocol: raise the preference until no cluster holds seeds of two kinds. Seedless clusters get -1."""
    everything = np.concatenate([seeds, embeddings]).astype(float)
    for preference in -np.geomspace(32, 0.02, 12):
        labels = _affinity_clusters(everything, preference)
        kinds = np.full(labels.max() + 1, -1)
        kinds[labels[: len(seeds)]] = seed_kinds
        if (kinds[labels[: len(seeds)]] == seed_kinds).all():
            break
    return kinds[labels[len(seeds) :]]


def _affinity_clusters(embeddings: np.ndarray, preference: float) -> np.ndarray:
    """A cluster number for each embedding. Similarity is minus the squared distance."""
    from sklearn.cluster import affinity_propagation  # slow to import, and only this protocol needs it

    chosen = embeddings
    if len(embeddings) > _MOST_PROPAGATED:
        even = np.linspace(0, len(embeddings) - 1, 2 * _MOST_PROPAGATED // 3).astype(int).tolist()
        chosen = embeddings[_farthest_points(embeddings, even, _MOST_PROPAGATED)]
    with warnings.catch_warnings(action="ignore"):  # it warns of ties and slow convergence, and still answers
        exemplars, _ = affinity_propagation(
            -_squared_distances(chosen, chosen),
            preference=preference,
            damping=0.7,
            max_iter=100,
            convergence_iter=12,
            random_state=0,
        )
    centers = chosen[exemplars] if len(exemplars) else chosen[:1]
    return np.unique(_squared_distances(embeddings, centers).argmin(1), return_inverse=True)[1]
