"""Which element lies in front of which."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from training.scene.elements import Elements
from training.scene.renderer import Raster

_WRONG_OWNER = 0.02  # the squared colour error that disagreeing with the counter's mask is worth


@torch.no_grad()
def restack(prototypes: list[Tensor], elements: Elements, target: Tensor, labels: Tensor, ids: Tensor) -> np.ndarray:
    """An order from back to front in which, where elements overlap, the one that matches the picture is on top."""
    raster = Raster(elements, *labels.shape)
    if not raster.layers:
        return np.arange(len(elements))
    colors, alpha = raster.fragments(prototypes, elements)
    wanted, owners = (raster.to_tiles(part)[:, raster.slot] for part in (target, labels[None, None]))
    error = (colors - wanted).square().sum(0) + _WRONG_OWNER * (owners[0] != ids[raster.element, None])
    error[alpha < 0.5] = torch.inf
    least, winner = torch.full_like(error[: raster.layers[0]], torch.inf), torch.zeros(raster.layers[0], 16).long()
    for errors, members in zip(error.split(raster.layers), raster.element.split(raster.layers), strict=True):
        count = len(errors)
        winner[:count] = torch.where(errors < least[:count], members[:, None], winner[:count])
        least[:count] = torch.minimum(errors, least[:count])
    fragment, pixel = error.isfinite().nonzero().T
    margin = (error[fragment, pixel] - least[raster.slot[fragment], pixel]).clamp(max=0.1)
    pairs = winner[raster.slot[fragment], pixel].numpy(), raster.element[fragment].numpy()
    above = sparse.csr_array((margin.numpy(), pairs), (len(elements),) * 2)
    above = (above - above.T).maximum(0).tocsr()

    # Peel off the element that has least reason to be under any of the remaining ones.
    burden, order = np.asarray(above.sum(0), float) - 1e-9 * np.arange(len(elements)), []
    for _ in range(len(elements)):
        order.append(top := int(burden.argmin()))
        row = slice(above.indptr[top], above.indptr[top + 1])
        burden[above.indices[row]] -= above.data[row]
        burden[top] = np.inf
    return np.array(order[::-1])
