"""Timing a few small steps of training."""

import tempfile
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from synthgen.shards.dataset import Dataset
from synthgen.shards.generator import Generator
from synthgen.shards.writer import write_dataset
from training.config import Config, DecoderConfig, DetectorConfig
from training.evaluation.job import TRAINERS
from training.learning.loop import rank_and_world
from training.networks.backbones import RANDOM
from training.networks.device import device

ModelConfig = TypeVar("ModelConfig", DetectorConfig, DecoderConfig)
_CPU_BATCH = {"detector": 2, "decoder": 8}  # timed on each rank, since a whole batch could take minutes on a CPU


def without_download(config: ModelConfig) -> ModelConfig:
    """With a random backbone, which takes as long as a real one."""
    name, _, _ = config.backbone.partition("=")
    return replace(config, backbone=f"{name}={RANDOM}")


def training_seconds(config: Config, kind: str) -> float:
    """Of the whole schedule of the detector or the decoder, taken as linear in steps and batch."""
    settings = without_download(getattr(config, kind))
    schedule, on_cpu = settings.schedule, device().type == "cpu"
    _, world = rank_and_world()
    batch = min(schedule.batch, _CPU_BATCH[kind] * world) if on_cpu else schedule.batch
    one_step = replace(settings, schedule=replace(schedule, steps=1, batch=batch))
    with tempfile.TemporaryDirectory() as folder:
        write_dataset(Generator("inshape"), Path(folder, "data"), 8, workers=1)
        data = [Dataset(Path(folder, "data"))]
        for _ in range(2):  # the first run pays for compiling and for choosing kernels
            header = TRAINERS[kind](one_step, data, Path(tempfile.mkdtemp(dir=folder)))
    # With a GPU, other processes prepare the batches meanwhile; here they would only be starting.
    working = header["seconds"] if on_cpu else header["seconds"] - header["waiting"]
    return working / batch * schedule.steps * schedule.batch
