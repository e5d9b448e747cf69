"""Training settings. The presets in presets/ are laid over these defaults; docs/train.md explains every key."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from synthgen.settings import Section, assign, override, read_toml

PRESETS = Path(__file__).parent / "presets"
DINOV2_SMALL = "vit_small_patch14_dinov2.lvd142m"

Positive = Annotated[int, Meta(ge=1)]
Steps = Annotated[int, Meta(ge=0)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0)]
Side = Annotated[int, Meta(ge=64, le=1024, multiple_of=32)]


class Schedule(Section, frozen=True):
    steps: Positive = 500
    batch: Annotated[int, Meta(ge=1, le=4096)] = 8
    rate: Rate = 2e-3
    warmup: Steps = 20
    decay: Share = 0.5
    optimizer: Literal["muon", "adam"] = "muon"
    seed: int = 0


class DetectorConfig(Section, frozen=True):
    backbone: str = DINOV2_SMALL
    blocks: tuple[Positive, Positive] = (4, 8)
    crop: Side = 256
    margin: Weight = 0.5
    schedule: Schedule = field(default_factory=Schedule)


class Config(Section, frozen=True):
    detector: DetectorConfig = field(default_factory=DetectorConfig)


def load_config(preset: str = "quick", overrides: Iterable[str] = ()) -> Config:
    return assign(override(Config(), read_toml(PRESETS / f"{preset}.toml"), preset), overrides)
