"""Pretraining the decoder on coco-repeat, so that it starts out knowing roughly where repeated things are."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from synthgen.common import draws
from synthgen.common.errors import InputError
from synthgen.shards.dataset import Dataset
from training.config import CropsConfig, DecoderConfig
from training.fitting.paper.crop_bank import Crop, CropBank, random_crop
from training.fitting.paper.crop_losses import crop_losses
from training.learning import loop
from training.learning.loop import Batch, Losses
from training.networks.decoder import Decoder
from training.networks.device import device
from training.networks.seeding import seeded

_MOST_IMAGES = 50_000  # of a dataset, whose records are all read at the start: variety against waiting
_MOST_SPAN = 1.2  # of the image's side; a larger crop would be mostly filling
# Shares of an object that must show. Lower ones give more labels, for objects that are harder to make out.
_VISIBLE_POINT, _VISIBLE_EXEMPLAR = 0.25, 0.8
_SUPERVISED = CropsConfig(exemplar_loss=True, location_loss=True)


def pretrain_decoder(
    config: DecoderConfig, datasets: list[Dataset], folder: Path, start: Path | None = None
) -> dict[str, Any]:
    """Train from scratch, or from the weights `start`, into folder/decoder.safetensors. Returns that file's header."""
    with seeded(config.schedule.seed):
        model = Decoder(config).to(device())
    crops = _Crops(config, datasets)
    bank = CropBank(model, crops.make, config.bank)

    def losses(model: Decoder, batch: Batch) -> Losses:
        with torch.autocast(device().type, enabled=False):  # sub-pixel positions need float32
            return crop_losses(model, bank(batch["keys"]), _SUPERVISED, shared=False, knots=1)

    return loop.train(loop.task("decoder", model, config, datasets, crops.keys, losses, start), folder)


class _Crops:
    """Numbered crops. Even keys have a uniform background, odd keys any other, as far as the data has both."""

    def __init__(self, config: DecoderConfig, datasets: list[Dataset]) -> None:
        self.config = config
        uniform: list[tuple[Dataset, int]] = []
        other: list[tuple[Dataset, int]] = []
        for dataset in datasets:
            for index in range(min(len(dataset), 2 * config.bank, _MOST_IMAGES)):
                record = dataset.record(index)
                if record["objects"]["bbox"]:
                    pool = uniform if record["background"]["kind"] == "flat" else other
                    pool.append((dataset, index))
        if not uniform and not other:
            raise InputError(f"{datasets[0].folder}: holds no sample with objects")
        self._uniform, self._other = uniform or other, other or uniform

    def keys(self, positions: range) -> Batch:
        """Even keys for the first `uniform_share` of the run, and then as many odd ones."""
        config, schedule = self.config, self.config.schedule
        mixed = positions.start >= config.uniform_share * schedule.steps * schedule.batch
        keys = []
        for position in positions:
            rng = draws.stream("decoder", schedule.seed, position)
            even = 2 * draws.integer(rng, (0, config.bank // 2))
            keys.append(even + 1 if mixed and rng.random() < 0.5 else even)
        return {"keys": keys}

    def make(self, key: int) -> Crop:
        rng = draws.stream("decoder crop", self.config.schedule.seed, key)
        pool = self._other if key % 2 else self._uniform
        dataset, index = pool[key // 2 % len(pool)]
        sample = dataset[index]
        corners, sides = np.hsplit(np.array(sample.objects["amodal_bbox"], float), 2)
        visibility = np.array(sample.objects["visibility"])
        points = np.array(sample.objects["center"])[visibility > _VISIBLE_POINT]
        boxes = np.hstack([corners, corners + sides])[visibility > _VISIBLE_EXEMPLAR]
        span = np.median(sides.min(1)) / draws.uniform(rng, _SUPERVISED.object_share)
        span = min(span, _MOST_SPAN * len(sample.image))
        return random_crop(rng, sample.image, span, self.config.input_size, points, boxes)
