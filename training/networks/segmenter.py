"""SAM 2.1 (Ravi et al., 2024; Apache 2.0), which outlines whatever a point or a box in a picture points at."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.networks.backbones import download, normalize
from training.networks.device import device, fast_dtype

# Half the side that it was trained at. That is five times as fast, and enough, as it is shown one object closely.
SIDE = 512
_REPOSITORY, _REVISION = "facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5"
_PROMPTS_AT_ONCE = 32  # bounds memory


class Outlines(NamedTuple):
    logits: np.ndarray  # (N, SIDE / 4, SIDE / 4) float32, above 0 inside
    quality: np.ndarray  # (N,) the IoU with the true outline that the model expects


class Segmenter:
    def __init__(self) -> None:
        from transformers import Sam2Config, Sam2Model
        from transformers.utils import logging as transformers_logging

        transformers_logging.set_verbosity_error()
        transformers_logging.disable_progress_bar()
        download(_REPOSITORY, "model.safetensors", _REVISION)
        folder = Path(download(_REPOSITORY, "config.json", _REVISION)).parent
        config: Any = Sam2Config.from_pretrained(folder)
        config.prompt_encoder_config.image_size = SIDE
        config.vision_config.backbone_feature_sizes = [[SIDE // stride] * 2 for stride in (4, 8, 16)]
        model = Sam2Model.from_pretrained(folder, config=config, use_safetensors=True)
        self._model = model.eval().requires_grad_(False).to(device())
        self._model.vision_encoder.to(fast_dtype())

    @torch.inference_mode()
    def encode(self, image: np.ndarray) -> list[Tensor]:
        """The features of a (SIDE, SIDE, 3) uint8 picture, for any number of prompts."""
        pixels = normalize(torch.from_numpy(image)[None].to(device())).to(fast_dtype())
        with torch.autocast(device().type, fast_dtype(), enabled=fast_dtype() != torch.float32):
            return [level.float() for level in self._model.get_image_embeddings(pixels)]

    def at_points(self, features: list[Tensor], points: np.ndarray) -> Outlines:
        """For each of (N, 2) x, y in turn, three readings: from a part to the whole."""
        return self._outline(features, "input_points", points[:, None])

    def in_boxes(self, features: list[Tensor], boxes: np.ndarray) -> Outlines:
        """For each of (N, 4) x0, y0, x1, y1 in turn, three readings of what fills it."""
        return self._outline(features, "input_boxes", boxes)

    @torch.inference_mode()
    def _outline(self, features: list[Tensor], kind: str, prompts: np.ndarray) -> Outlines:
        logits, quality = [], []
        for some in torch.from_numpy(prompts.astype(np.float32)).to(device()).split(_PROMPTS_AT_ONCE):
            output = self._model(image_embeddings=features, multimask_output=True, **{kind: some[None]})
            logits.append(output.pred_masks[0].flatten(0, 1))
            quality.append(output.iou_scores.flatten())
        return Outlines(torch.cat(logits).cpu().numpy(), torch.cat(quality).cpu().numpy())


@cache
def load_segmenter() -> Segmenter:
    return Segmenter()
