"""SIMCO's similarity loss."""

import torch
from torch import Tensor


def batch_all_triplet(embeddings: Tensor, groups: Tensor, types: Tensor, margin: float) -> Tensor:
    """The mean of max(|a - p| - |a - n| + margin, 0) over all the triplets of a batch that violate the margin.

    A positive shares the anchor's group. A negative shares neither its group nor its type, which spans images.
    """
    distance = ((embeddings[:, None] - embeddings).square().sum(2) + 1e-8).sqrt()
    together = groups[:, None] == groups
    anchors, positives = (together & ~torch.eye(len(groups), dtype=torch.bool, device=groups.device)).nonzero().T
    negative = ~together & (types[:, None] != types)
    excess = (distance[anchors, positives, None] - distance[anchors] + margin).relu() * negative[anchors]
    return excess.sum() / (excess > 0).sum().clamp(min=1)
