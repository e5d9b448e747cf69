"""Where a photo shows something other than its ground.

The ground is whatever runs along the photo's border, and whatever else is like that. Patch features are compared, and
not colours, so grain, glare and shadows still count as ground.
"""

import math

import numpy as np
import torch
from torch.nn import functional as F

from synthgen.common.drawing import resize
from training.config import DINOV2_SMALL
from training.networks.backbones import TOKEN, frozen_vit, normalize
from training.networks.device import device

_PATCHES = 880  # more would find smaller objects, at a cost that grows with the square
_BLOCK = 8  # earlier blocks mind texture too much, and later ones spread an object over the whole photo
_BORDER = 2  # patches
_NEAR = 3.5  # patches; nearer ones may be the same object, so they are not compared
_NEIGHBOURS = 8
_GROUND_SHARE = 0.5  # of the patches, those most like the border, that are taken for ground


def saliency(photo: np.ndarray) -> np.ndarray:
    """(rows, columns) over an (H, W, 3) uint8 photo: about 0.2 on the ground, and 0.6 to 0.9 on an object."""
    height, width = photo.shape[:2]
    columns = min(max(int(math.sqrt(_PATCHES * width / height)), 10), _PATCHES // 10)
    rows = _PATCHES // columns
    pixels = torch.from_numpy(resize(photo, columns * TOKEN, rows * TOKEN)).to(device())
    # In tiles, patches would differ by their tile's surroundings.
    (features,) = frozen_vit(DINOV2_SMALL, (_BLOCK,))(normalize(pixels[None]), tiled=False)
    patches = features[0].flatten(1).T.float().cpu()
    patches = F.normalize(patches - patches.mean(1, keepdim=True), dim=1)
    places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).float()
    likeness = (patches @ patches.T).masked_fill(torch.cdist(places, places) < _NEAR, -1)

    def distance_from(chosen: torch.Tensor) -> torch.Tensor:
        return 1 - likeness[:, chosen].topk(_NEIGHBOURS).values.mean(1)

    on_border = torch.minimum(places, places[-1] - places).amin(1) < _BORDER
    from_border = distance_from(on_border)
    return distance_from(from_border <= from_border.quantile(_GROUND_SHARE)).view(rows, columns).numpy()
