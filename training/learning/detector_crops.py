"""Training crops of a sample, zoomed so that its objects have about the size at which the counter shows them."""

import math
from dataclasses import dataclass

import numpy as np

from synthgen.common import draws
from synthgen.common.draws import Rng
from synthgen.common.label_maps import measure
from synthgen.render.sample import Sample
from training.config import DetectorConfig
from training.learning import augment
from training.networks.masks import Masks, diameters

_USUAL_SPREAD, _SURVEY_SPREAD = 0.3, 0.7  # of the log of the size; the search for scale meets objects far from it
_MOST_ZOOM = 3.5
_LEAST_VISIBLE, _LEAST_AREA = 0.2, 8  # an object that shows less is neither asked for nor punished


@dataclass(frozen=True)
class Crop:
    """The arrays have a row for each object of the sample, including those outside the crop."""

    image: np.ndarray  # (S, S, 3) uint8
    labels: np.ndarray  # (S, S)
    masks: Masks
    boxes: np.ndarray  # (N, 4) x0, y0, x1, y1
    visibility: np.ndarray  # (N,) the share of the whole object that shows

    @property
    def counted(self) -> np.ndarray:
        return (self.visibility >= _LEAST_VISIBLE) & (self.masks.area >= _LEAST_AREA)


def choose_group(rng: Rng, sample: Sample) -> int | None:
    """The group to prompt with. A minority is chosen about as often as a majority, and a single object seldom."""
    sizes = np.bincount(np.array(sample.objects["group"], int))
    if not len(sizes):
        return None
    odds = np.where(sizes > 2, 1.0, 0.04 * sizes)
    return int(rng.choice(len(sizes), p=odds / odds.sum()))


def make_crops(rng: Rng, sample: Sample, group: int | None, config: DetectorConfig, number: int) -> list[Crop]:
    """Crops that could be parts of one picture: nearly the same zoom and grading, suited to the objects of `group`."""
    count, side, limit = len(sample), config.crop, len(sample.labels)
    shown_areas = measure(sample.labels, count)[1:, 4]
    whole_areas = shown_areas / np.maximum(sample.objects["visibility"], 1e-3)
    members = np.array(sample.objects["group"]) == group
    size = float(np.median(diameters(whole_areas[members]))) if count else draws.log_uniform(rng, (12, 48))
    spread = _SURVEY_SPREAD if rng.random() < 0.25 else _USUAL_SPREAD
    zoom = min(config.object_size * math.exp(rng.normal(0, spread)) / size, _MOST_ZOOM)
    stretch = math.exp(rng.normal(0, 0.18) * (rng.random() < 0.4))
    image, labels = sample.image, sample.labels
    if rng.random() < 0.25:
        image, labels = np.ascontiguousarray(image.swapaxes(0, 1)), labels.T
    grading = draws.seed(rng)
    crops = []
    for _ in range(number):
        span = side / zoom * math.exp(rng.normal(0, 0.1))
        width, height = (min(max(round(length), 8), limit) for length in (span * stretch, span / stretch))
        if config.whole_images:
            width = height = limit
        pixels, window = augment.crop(rng, image, labels, (width, height), side)
        magnification = side / math.sqrt(width * height)
        alike = np.random.default_rng(grading)
        pixels = augment.regrade(alike, augment.relight(rng, pixels))
        pixels = augment.degrade(alike, pixels, size * magnification)
        masks, boxes = Masks(window, pixels, count), measure(window, count)[1:, :4].astype(float)
        crops.append(Crop(pixels, window, masks, boxes, masks.area / (whole_areas * magnification**2).clip(1)))
    return crops
