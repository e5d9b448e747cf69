"""How long a preset will take on this machine, from a few small steps. Time is taken as linear in steps and batch."""

import tempfile
import time
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from msgspec.structs import replace

from synthgen.common.drawing import resize
from synthgen.shards.dataset import Dataset
from synthgen.shards.generator import Generator
from synthgen.shards.writer import write_dataset
from training.config import Config, CropsConfig, DecoderConfig, DetectorConfig
from training.evaluation.job import TRAINERS
from training.fitting.crop_bank import Crop, CropBank
from training.fitting.crop_losses import crop_losses
from training.fitting.methods import weights_for
from training.learning.loop import rank_and_world
from training.networks.backbones import RANDOM
from training.networks.decoder import Decoder, load_decoder
from training.networks.device import device

ModelConfig = TypeVar("ModelConfig", DetectorConfig, DecoderConfig)
_TIMED_BATCH = {"detector": 2, "decoder": 8, "crops": 8}  # on a CPU, where a whole batch could take minutes


def estimate_job(config: Config) -> str:
    seconds = {f"train {kind}": _training_seconds(config, kind) for kind in TRAINERS}
    decoder = Decoder(_without_download(config.decoder))
    return _line(seconds | {"one fit by crops": _crops_seconds(config.crops, decoder)})


def estimate_training(config: Config, kind: str) -> str:
    """Under torchrun every rank must call this, since the timed steps share their gradients."""
    return _line({f"train {kind}": _training_seconds(config, kind)})


def estimate_fits(config: CropsConfig, weights: Path | None, fits: int = 1) -> str:
    seconds = _crops_seconds(config, load_decoder(weights_for(weights, "decoder")))
    return _line({"one fit by crops": seconds} | ({f"all {fits}": fits * seconds} if fits > 1 else {}))


def _line(seconds: dict[str, float]) -> str:
    return f"Estimated time on {device()}: " + "; ".join(f"{name} {_span(value)}" for name, value in seconds.items())


def _span(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{seconds / 60:.0f} min"


def _without_download(config: ModelConfig) -> ModelConfig:
    """Random weights take as long as real ones."""
    return replace(config, backbone=f"{config.backbone.partition('=')[0]}={RANDOM}")


def _timed_batch(stage: str, batch: int) -> int:
    return min(batch, _TIMED_BATCH[stage] * rank_and_world()[1]) if device().type == "cpu" else batch


def _training_seconds(config: Config, kind: str) -> float:
    settings = _without_download(getattr(config, kind))
    schedule, batch = settings.schedule, _timed_batch(kind, settings.schedule.batch)
    short = replace(settings, schedule=replace(schedule, steps=1, batch=batch))
    with tempfile.TemporaryDirectory() as folder:
        write_dataset(Generator("inshape"), Path(folder, "data"), 8, workers=1)
        data = [Dataset(Path(folder, "data"))]
        # The first run pays for compiling and for choosing kernels.
        header = [TRAINERS[kind](short, data, Path(tempfile.mkdtemp(dir=folder))) for _ in range(2)][-1]
    # With a GPU, other processes prepare the batches meanwhile; here they would only be starting.
    working = header["seconds"] - (0 if device().type == "cpu" else header["waiting"])
    return working / batch * schedule.steps * schedule.batch


@torch.enable_grad()
def _crops_seconds(config: CropsConfig, model: Decoder) -> float:
    """Of the curriculum. The sliding window and the refinement add minutes."""
    batch, side = _timed_batch("crops", config.batch), model.config.input_size
    crop = Crop(resize(Generator("inshape")[0].image, side, side), np.zeros((0, 2)), None)
    bank = CropBank(model.to(device()), lambda key: crop, config.bank)
    for first in (0, batch):  # the second turn counts
        start = time.perf_counter()
        crops = bank(list(range(first, first + batch)))
        crops[-1].features.cpu()  # waits for the device
        seen = time.perf_counter()
        loss = crop_losses(model, crops, config, shared=True, knots=2)["reconstruction"]
        loss.backward()
        loss.item()
        backbone, rest = (seen - start) / batch, (time.perf_counter() - seen) / batch
    views = sum(config.steps) * config.batch
    return backbone * min(views, config.bank) + rest * views
