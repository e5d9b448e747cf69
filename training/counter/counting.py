"""`training.count`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from synthgen.common.errors import InputError, Keyword
from training.common.inputs import Exemplars, Picture, Plane, as_rgb, named_boxes
from training.config import Descriptor
from training.counter.finding import Finder, Prompt, box_size
from training.counter.grouping import DEFAULT_GRANULARITY, seeded_kinds
from training.counter.result import Count
from training.networks.loading import choose_descriptor, load_detector
from training.networks.maskrcnn import MaskRcnn

Match = Literal["template", "seeds"]


class Counter:
    """Counts image after image. Boxes drawn on `exemplar_image` name the kinds for all of them."""

    def __init__(
        self,
        exemplars: Exemplars = None,
        exemplar_image: Picture | None = None,
        granularity: float = DEFAULT_GRANULARITY,
        match: Match = "template",
        channel: int | None = None,
        weights: str | Path | None = None,
        descriptor: Descriptor | None = None,
        z: Plane = None,
    ) -> None:
        if match not in ("template", "seeds"):
            raise InputError(f"match {match!r}: choose template or seeds")
        self.exemplars, self.granularity, self.channel, self.z = exemplars, granularity, channel, z
        self.model = load_detector(weights)
        self.descriptor = choose_descriptor(self.model, descriptor)
        self._seeded = match == "seeds" or isinstance(self.model, MaskRcnn)
        self._shown: tuple[dict[str, np.ndarray], list[Prompt]] | None = None
        if exemplar_image is not None:
            pixels = as_rgb(exemplar_image, channel, z)
            if not (boxes := named_boxes(exemplars, pixels)):
                raise InputError(
                    Keyword("exemplar_image"), ": needs at least one box on it; give ", Keyword("exemplars")
                )
            self._shown = boxes, self._prompts(Finder(self.model, pixels, self.descriptor), boxes)

    def __call__(self, image: Picture) -> Count:
        pixels = as_rgb(image, self.channel, self.z)
        boxes, prompts = self._shown or (named_boxes(self.exemplars, pixels), [])
        finder = Finder(self.model, pixels, self.descriptor)
        if not boxes:
            return Count.by_likeness(pixels, finder.everything(), self.granularity)
        prompts = prompts or self._prompts(finder, boxes)
        if not self._seeded:
            found = finder.like(prompts)
            return Count.of_kinds(pixels, found, list(boxes), found)
        found = finder.everything(_common_size(boxes))
        if len(found):
            seeds = [prompt.embeddings for prompt in prompts]
            seed_kinds = np.repeat(np.arange(len(seeds)), [len(part) for part in seeds])
            found = replace(found, kinds=seeded_kinds(found.embeddings, np.vstack(seeds), seed_kinds))
        return Count.of_kinds(pixels, found[found.kinds >= 0], list(boxes), found)

    def _prompts(self, finder: Finder, boxes: dict[str, np.ndarray]) -> list[Prompt]:
        # Embeddings tell size, so seeds must be seen at the zoom of the objects that they are clustered with.
        return finder.prompts(list(boxes.values()), _common_size(boxes) if self._seeded else None)


def _common_size(boxes: dict[str, np.ndarray]) -> float:
    return box_size(np.vstack(list(boxes.values())))


def count(
    image: Picture,
    exemplars: Exemplars = None,
    *,
    exemplar_image: Picture | None = None,
    granularity: float = DEFAULT_GRANULARITY,
    match: Match = "template",
    channel: int | None = None,
    weights: str | Path | None = None,
    descriptor: Descriptor | None = None,
    z: Plane = None,
) -> Count:
    """Count the repeated objects of a picture, or those like the `exemplars`. docs/count.md has the details."""
    return Counter(exemplars, exemplar_image, granularity, match, channel, weights, descriptor, z)(image)
