"""Which element lies in front of which."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from training.scene.elements import Elements
from training.scene.renderer import Raster

# Both are squared colour errors, summed over the channels.
_WRONG_OWNER = 0.02  # what disagreeing with the counter's mask costs; more trusts the masks, less the colours
_MOST_PER_PIXEL = 0.1  # the most that one pixel's vote weighs, so that a highlight cannot outvote an edge


@torch.no_grad()
def restack(prototypes: list[Tensor], elements: Elements, target: Tensor, labels: Tensor, ids: Tensor) -> np.ndarray:
    """(N,) an order from back to front in which, where elements overlap, the one that matches the picture is on top.

    `target` is (1, 3, H, W) in 0-1, and the (N,) `ids` are the elements' values in the (H, W) `labels`.
    """
    raster = Raster(elements, *labels.shape)
    if not raster.layers:
        return np.arange(len(elements))
    colors, alpha = raster.fragments(prototypes, elements)
    wrong_owner = raster.under_fragments(labels[None, None])[0] != ids[raster.element, None]
    error = (colors - raster.under_fragments(target)).square().sum(0) + _WRONG_OWNER * wrong_owner
    error[alpha < 0.5] = torch.inf
    return _back_to_front(_votes(raster, error, len(elements)))


def _votes(raster: Raster, error: Tensor, count: int) -> sparse.csr_array:
    """(N, N): how much more the pixels want element i over j than j over i. `error` is each fragment's (F, 16)."""
    least = torch.full_like(error[: raster.layers[0]], torch.inf)
    winner = torch.zeros_like(least, dtype=torch.long)
    for errors, members in zip(error.split(raster.layers), raster.element.split(raster.layers), strict=True):
        tiles = len(errors)
        winner[:tiles] = torch.where(errors < least[:tiles], members[:, None], winner[:tiles])
        least[:tiles] = torch.minimum(errors, least[:tiles])

    # Each pixel votes for its best element over every other one there, by the difference of their errors.
    fragment, pixel = error.isfinite().nonzero().T
    tile = raster.slot[fragment]
    margin = (error[fragment, pixel] - least[tile, pixel]).clamp(max=_MOST_PER_PIXEL)
    winners, losers = winner[tile, pixel].numpy(), raster.element[fragment].numpy()
    above = sparse.csr_array((margin.numpy(), (winners, losers)), (count, count))
    return (above - above.T).maximum(0).tocsr()


def _back_to_front(above: sparse.csr_array) -> np.ndarray:
    """Peel off, again and again, the element that has least reason to be under any of the remaining ones."""
    count = above.shape[0]
    burden = np.asarray(above.sum(0), float) - 1e-9 * np.arange(count)  # in a tie, the order stays as it is
    front_to_back = []
    for _ in range(count):
        top = int(burden.argmin())
        front_to_back.append(top)
        row = slice(above.indptr[top], above.indptr[top + 1])
        burden[above.indices[row]] -= above.data[row]
        burden[top] = np.inf
    return np.array(front_to_back[::-1])
