"""Pretraining the decoder on coco-repeat, so that it starts out knowing roughly where repeated things are."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from synthgen.common import draws
from synthgen.common.errors import InputError
from synthgen.shards.dataset import Dataset
from training.config import CropsConfig, DecoderConfig
from training.fitting.crop_bank import Crop, CropBank, random_crop
from training.fitting.crop_losses import crop_losses
from training.learning import loop
from training.learning.loop import Batch, Losses
from training.networks.decoder import Decoder
from training.networks.device import device

_MOST_IMAGES = 50_000
_SUPERVISED = CropsConfig(exemplar_loss=True, location_loss=True)


def pretrain_decoder(
    config: DecoderConfig, datasets: list[Dataset], folder: Path, start: Path | None = None
) -> dict[str, Any]:
    """Train from scratch, or from the weights `start`, into folder/decoder.safetensors."""
    torch.manual_seed(config.schedule.seed)
    model, crops = Decoder(config).to(device()), _Crops(config, datasets)
    bank = CropBank(model, crops.make, config.bank)

    def losses(model: Decoder, batch: Batch) -> Losses:
        with torch.autocast(device().type, enabled=False):  # sub-pixel positions need float32
            return crop_losses(model, bank(batch["keys"]), _SUPERVISED, shared=False, knots=1)

    return loop.train(loop.task("decoder", model, config, datasets, crops.keys, losses, start), folder)


class _Crops:
    """Even keys are crops with a uniform background, odd keys crops with any other."""

    def __init__(self, config: DecoderConfig, datasets: list[Dataset]) -> None:
        self.config = config
        pools: tuple[list[tuple[Dataset, int]], ...] = ([], [])
        for dataset in datasets:
            for index in range(min(len(dataset), 2 * config.bank, _MOST_IMAGES)):
                record = dataset.record(index)
                if record["objects"]["bbox"]:
                    pools[record["background"]["kind"] != "flat"].append((dataset, index))
        if not any(pools):
            raise InputError(f"{datasets[0].folder}: holds no sample with objects")
        self.pools = pools[0] or pools[1], pools[1] or pools[0]

    def keys(self, positions: range) -> Batch:
        config, schedule = self.config, self.config.schedule
        mixed = positions.start >= config.uniform_share * schedule.steps * schedule.batch
        rngs = (draws.stream("decoder", schedule.seed, position) for position in positions)
        return {
            "keys": [2 * draws.integer(rng, (0, config.bank // 2)) + (mixed and rng.random() < 0.5) for rng in rngs]
        }

    def make(self, key: int) -> Crop:
        rng, pool = draws.stream("decoder crop", self.config.schedule.seed, key), self.pools[key % 2]
        dataset, index = pool[key // 2 % len(pool)]
        sample = dataset[index]
        boxes, visibility = np.array(sample.objects["amodal_bbox"], float), np.array(sample.objects["visibility"])
        span = np.median(boxes[:, 2:].min(1)) / draws.uniform(rng, CropsConfig().object_share)
        span = min(span, 1.2 * len(sample.image))
        points, corners = np.array(sample.objects["center"]), np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
        return random_crop(
            rng, sample.image, span, self.config.input_size, points[visibility > 0.25], corners[visibility > 0.8]
        )
