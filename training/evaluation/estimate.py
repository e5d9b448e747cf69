"""How long a preset will take on this machine, from a few small steps. Time is taken as linear in steps and batch.

`training_time` is imported only where it is needed, so that fitting never loads the training loop.
"""

import time
from pathlib import Path

import numpy as np
import torch

from synthgen.common.drawing import resize
from synthgen.shards.generator import Generator
from training.config import Config, CropsConfig
from training.fitting.methods import weights_for
from training.fitting.paper.crop_bank import Crop, CropBank
from training.fitting.paper.crop_losses import crop_losses
from training.networks.decoder import Decoder, load_decoder
from training.networks.device import device

_CPU_BATCH = 8  # crops that are timed on a CPU, where a whole batch could take minutes


def estimate_job(config: Config) -> str:
    from training.evaluation.training_time import training_seconds, without_download

    seconds = {f"train {kind}": training_seconds(config, kind) for kind in ("detector", "decoder")}
    seconds["one fit by crops"] = _crops_seconds(config.crops, Decoder(without_download(config.decoder)))
    return _line(seconds)


def estimate_training(config: Config, kind: str) -> str:
    """Under torchrun every rank must call this, since the timed steps share their gradients."""
    from training.evaluation.training_time import training_seconds

    return _line({f"train {kind}": training_seconds(config, kind)})


def estimate_fits(config: CropsConfig, weights: Path | None, fits: int = 1) -> str:
    one = _crops_seconds(config, load_decoder(weights_for(weights, "decoder")))
    seconds = {"one fit by crops": one}
    if fits > 1:
        seconds[f"all {fits}"] = fits * one
    return _line(seconds)


def _line(seconds: dict[str, float]) -> str:
    return f"Estimated time on {device()}: " + "; ".join(f"{name} {_span(value)}" for name, value in seconds.items())


def _span(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{seconds / 60:.0f} min"


@torch.enable_grad()
def _crops_seconds(config: CropsConfig, model: Decoder) -> float:
    """Of the curriculum. The sliding window and the refinement add minutes."""
    batch = min(config.batch, _CPU_BATCH) if device().type == "cpu" else config.batch
    side = model.config.input_size
    crop = Crop(resize(Generator("inshape")[0].image, side, side), np.zeros((0, 2)), None)
    bank = CropBank(model.to(device()), lambda key: crop, config.bank)
    for first_key in (0, batch):  # the first turn pays for choosing kernels
        start = time.perf_counter()
        crops = bank(list(range(first_key, first_key + batch)))
        crops[-1].features.cpu()  # waits for the device
        encoded = time.perf_counter()
        loss = crop_losses(model, crops, config, shared=True, knots=2)["reconstruction"]
        loss.backward()
        loss.item()  # likewise
        end = time.perf_counter()
    to_encode, to_learn = (encoded - start) / batch, (end - encoded) / batch
    crops_seen = sum(config.steps) * config.batch
    return to_encode * min(crops_seen, config.bank) + to_learn * crops_seen
