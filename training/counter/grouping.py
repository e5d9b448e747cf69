"""From embeddings to groups: affinity propagation, and the paper's search for a preference that parts the seeds."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist

_MOST_CLUSTERED = 240  # affinity propagation is quadratic; further objects join the nearest of its exemplars
_COARSEST, _FINEST = 0.9, 0.08  # gaps between unit vectors that still join two clusters
_FEWEST_SURE = 0.6, 0.495  # mean score asked of a pair, and of a great many; texture scores lower
DEFAULT_GRANULARITY = 0.5


def affinity_clusters(embeddings: np.ndarray, preference: float) -> np.ndarray:
    """A cluster number for each embedding. Similarity is minus the squared distance."""
    from sklearn.cluster import affinity_propagation

    chosen = _representatives(embeddings)
    with warnings.catch_warnings(action="ignore"):  # it warns of ties and slow convergence, and still answers
        similarity = -cdist(chosen, chosen, "sqeuclidean")
        exemplars, _ = affinity_propagation(
            similarity, preference=preference, damping=0.7, max_iter=100, convergence_iter=12, random_state=0
        )
    centres = chosen[exemplars] if len(exemplars) else chosen[:1]
    return np.unique(cdist(embeddings, centres).argmin(1), return_inverse=True)[1]


def _representatives(embeddings: np.ndarray) -> np.ndarray:
    """An even sample, then the points farthest from it, so that a rare kind among thousands is still there."""
    if len(embeddings) <= _MOST_CLUSTERED:
        return embeddings
    picks = np.linspace(0, len(embeddings) - 1, 2 * _MOST_CLUSTERED // 3).astype(int).tolist()
    nearest = (embeddings @ embeddings[picks].T).max(1)
    while len(picks) < _MOST_CLUSTERED:
        picks.append(int(nearest.argmin()))
        nearest = np.maximum(nearest, embeddings @ embeddings[picks[-1]])
    return embeddings[picks]


def cluster(embeddings: np.ndarray, granularity: float = DEFAULT_GRANULARITY) -> np.ndarray:
    """A group number for each embedding; `granularity` goes from 0, coarse, to 1, fine."""
    if len(embeddings) < 2:
        return np.zeros(len(embeddings), int)
    reach = _COARSEST * (_FINEST / _COARSEST) ** granularity
    return _merge(embeddings, affinity_clusters(embeddings, -2 * reach**2), reach)


def _merge(embeddings: np.ndarray, labels: np.ndarray, reach: float) -> np.ndarray:
    """Affinity propagation cuts a large kind into pieces. Join those whose gap is small beside their own spread."""
    counts = np.bincount(labels).astype(float)
    sums = np.zeros((len(counts), embeddings.shape[1]))
    np.add.at(sums, labels, embeddings)
    while len(counts) > 1:
        means = sums / counts[:, None]
        scatter = counts * (1 - (means**2).sum(1)).clip(0)  # the embeddings have unit length
        spread = np.sqrt((scatter[:, None] + scatter) / (counts[:, None] + counts))
        gaps = cdist(means, means) - spread
        np.fill_diagonal(gaps, np.inf)
        first, second = sorted(divmod(int(gaps.argmin()), len(gaps)))
        if gaps[first, second] > reach:
            break
        sums[first] += sums[second]
        counts[first] += counts[second]
        sums, counts = np.delete(sums, second, 0), np.delete(counts, second)
        labels = np.where(labels == second, first, labels - (labels > second))
    return labels


def repeated_groups(groups: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Groups renumbered from 0, with -1 for what does not repeat: single objects, and a few doubtful ones."""
    sizes = np.bincount(groups)
    pair, crowd = _FEWEST_SURE
    repeated = (sizes > 1) & (np.bincount(groups, scores) > crowd * sizes + 2 * (pair - crowd))
    return np.where(repeated, np.cumsum(repeated) - 1, -1)[groups]


def seeded_kinds(embeddings: np.ndarray, seeds: np.ndarray, seed_kinds: np.ndarray) -> np.ndarray:
    """SIMCO's protocol: raise the preference until no cluster holds seeds of two kinds. Seedless clusters get -1."""
    everything = np.concatenate([seeds, embeddings])
    for preference in -np.geomspace(32, 0.02, 12):
        labels = affinity_clusters(everything, preference)
        kinds = np.full(labels.max() + 1, -1)
        kinds[labels[: len(seeds)]] = seed_kinds
        if (kinds[labels[: len(seeds)]] == seed_kinds).all():
            break
    return kinds[labels[len(seeds) :]]
