"""Training settings. The presets in presets/ are laid over these defaults; docs/train.md explains every key."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from synthgen.common.settings import Section, assign, override, read_toml

PRESETS = Path(__file__).parent / "presets"
DINOV2_SMALL = "vit_small_patch14_dinov2.lvd142m"

Positive = Annotated[int, Meta(ge=1)]
Steps = Annotated[int, Meta(ge=0)]
Rate = Annotated[float, Meta(gt=0, le=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Weight = Annotated[float, Meta(ge=0)]
Data = Literal["inshape", "coco-repeat", "counter-mix"]
Side = Annotated[int, Meta(ge=64, le=1024, multiple_of=32)]


class Schedule(Section, frozen=True):
    steps: Positive = 500
    batch: Annotated[int, Meta(ge=1, le=4096)] = 8
    rate: Rate = 2e-3
    warmup: Steps = 20
    decay: Share = 0.5
    optimizer: Literal["muon", "adam", "sgd"] = "muon"
    seed: int = 0


class DetectorConfig(Section, frozen=True):
    architecture: Literal["centers", "mask-rcnn"] = "centers"
    whole_images: bool = False  # else crops are zoomed so that objects are about `object_size` pixels across
    object_size: Annotated[int, Meta(ge=12, le=128)] = 32  # counting takes time by its square
    backbone: str = DINOV2_SMALL
    blocks: tuple[Positive, Positive] = (4, 8)
    crop: Side = 256
    margin: Weight = 0.5
    embedded_boxes: Literal["labelled", "detected"] = "labelled"  # what Mask R-CNN's similarity head learns on
    schedule: Schedule = field(default_factory=Schedule)


class DecoderConfig(Section, frozen=True):
    backbone: str = DINOV2_SMALL
    block: Positive = 8
    input_size: Side = 224
    render_size: Annotated[int, Meta(ge=16, le=1024, multiple_of=8)] = 64
    queries: Annotated[int, Meta(ge=1, le=1024)] = 60
    blocks: Positive = 3
    bank: Positive = 2000  # crops whose frozen features are computed once and reused
    uniform_share: Share = 0.5  # of the steps, at the start, that see only uniform backgrounds
    schedule: Schedule = field(default_factory=lambda: Schedule(steps=3000, warmup=50))


class CropsConfig(Section, frozen=True):
    steps: tuple[Steps, Steps, Steps] = (10, 80, 210)  # background, then prototype, then appearance too
    batch: Positive = 6
    rate: Rate = 1e-3
    warmup: Steps = 30
    bank: Positive = 128
    object_share: tuple[Rate, Rate] = (0.1, 0.5)
    huber_threshold: Rate = 1.0
    ssim_weight: Weight = 0.01
    sparsity: Weight = 1e-3
    stride: Annotated[float, Meta(ge=0.05, le=1)] = 0.25
    most_windows: Positive = 600
    least_presence: Share = 0.5
    least_gain: Weight = 0.0
    gain_share: Weight = 0.2
    merge_parts: bool = True
    most_overlap: Weight = 0.2
    refine_steps: Steps = 200
    refine_rate: Rate = 3e-3
    appearance: bool = True
    pretrained: bool = True
    whole_image: bool = False
    scale_prior: Literal["exemplars", "uniform"] = "exemplars"
    exemplar_loss: bool = False
    location_loss: bool = True


class JobConfig(Section, frozen=True):
    """Sizes for the whole job: data that it generates where there is none, and how much it evaluates."""

    inshape: Positive = 1000
    coco_repeat: Positive = 1000
    counter_mix: Positive = 1500
    detector_data: Annotated[tuple[Data, ...], Meta(min_length=1)] = (
        "counter-mix",
        "inshape",
        "counter-mix",
        "coco-repeat",
    )
    test_images: Positive = 40
    fitted_images: Positive = 3


class Config(Section, frozen=True):
    detector: DetectorConfig = field(default_factory=DetectorConfig)
    decoder: DecoderConfig = field(default_factory=DecoderConfig)
    crops: CropsConfig = field(default_factory=CropsConfig)
    job: JobConfig = field(default_factory=JobConfig)


def load_config(preset: str = "quick", overrides: Iterable[str] = ()) -> Config:
    return assign(override(Config(), read_toml(PRESETS / f"{preset}.toml"), preset), overrides)


Descriptor = Literal["similarity", "classification"]  # the head whose features are clustered
