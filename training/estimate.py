"""How long a preset will take on this machine, from a few small steps."""

import tempfile
from pathlib import Path

from msgspec.structs import replace

from synthgen.dataset import Dataset
from synthgen.generator import Generator
from synthgen.writer import write_dataset
from training.config import Config
from training.device import device
from training.job import TRAINERS

_TIMED_BATCH = 2


def estimate(config: Config, stages: list[str]) -> str:
    """One line, for some of "detector", "decoder" and "crops". Time is taken to be linear in steps and batch."""
    with tempfile.TemporaryDirectory() as folder:
        write_dataset(Generator("coco-repeat"), Path(folder, "data"), 8, workers=1)
        data = [Dataset(Path(folder, "data"))]
        each = {kind: _seconds_a_sample(config, kind, data, Path(folder)) for kind in TRAINERS if kind in stages}
    hours = {f"train {kind}": seconds * _samples(config, kind) / 3600 for kind, seconds in each.items()}
    if "crops" in stages:
        hours["fit one image by crops"] = each["decoder"] * sum(config.crops.steps) * config.crops.batch / 3600
    return f"Estimated time on {device()}: " + ", ".join(f"{stage} {time:,.1f} h" for stage, time in hours.items())


def _samples(config: Config, kind: str) -> int:
    schedule = getattr(config, kind).schedule
    return schedule.steps * schedule.batch


def _seconds_a_sample(config: Config, kind: str, data: list[Dataset], folder: Path) -> float:
    settings = getattr(config, kind)
    batch = min(settings.schedule.batch, _TIMED_BATCH) if device().type == "cpu" else settings.schedule.batch
    short = replace(settings, schedule=replace(settings.schedule, steps=1, batch=batch))
    # The first run pays for compiling and for choosing kernels.
    runs = [TRAINERS[kind](short, data, Path(tempfile.mkdtemp(dir=folder))) for _ in range(2)]
    return runs[-1]["seconds"] / batch
