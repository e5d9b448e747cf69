"""SIMCO's similarity loss."""

import torch
from torch import Tensor


def batch_all_triplet(embeddings: Tensor, groups: Tensor, types: Tensor, margin: float) -> Tensor:
    """The mean of max(|a - p| - |a - n| + margin, 0) over all the triplets of a batch that violate the margin.

    `embeddings` is (N, D), and `groups` and `types` are (N,) integers. A positive shares the anchor's group. A negative
    shares neither its group nor its type, which spans images.
    """
    squared = (embeddings[:, None] - embeddings).square().sum(2)
    distance = (squared + 1e-8).sqrt()  # the root has no gradient at zero
    same_group = groups[:, None] == groups
    itself = torch.eye(len(groups), dtype=torch.bool, device=groups.device)
    is_negative = ~same_group & (types[:, None] != types)

    # A row for each pair of an anchor and a positive, and a column for each object that may be its negative.
    anchors, positives = (same_group & ~itself).nonzero().T
    excess = (distance[anchors, positives, None] - distance[anchors] + margin).relu() * is_negative[anchors]
    return excess.sum() / (excess > 0).sum().clamp(min=1)
