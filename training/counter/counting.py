"""`training.count`."""

import math
import os
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal

import numpy as np

from synthgen.common.errors import InputError, Keyword
from training.common.inputs import Exemplars, Picture, Plane, as_rgb
from training.config import Descriptor
from training.counter import clustering, matching
from training.counter.calibration import load_calibration
from training.counter.candidates import Candidates
from training.counter.discovery import discover
from training.counter.doubt import Doubts
from training.counter.grouping import DEFAULT_GRANULARITY
from training.counter.recognizing import count_taught
from training.counter.result import DEFAULT_SENSITIVITY, Count, Search, require_share
from training.counter.sizes import like_sizes, other_sizes, rank_levels
from training.counter.taught import load_taught
from training.detecting import survey
from training.detecting.clicks import exemplar_boxes
from training.detecting.finder import MAX_ZOOM, Finder, Prompt, box_size, geometric_mean, stretch_for
from training.networks.detector import Detector
from training.networks.loading import choose_descriptor, load_detector

Match = Literal["template", "seeds"]
_LEAST_SIZE = 2  # pixels
_UNKNOWN_SIZE = 0.05  # of the picture, for an object that a user adds where nothing was seen


@dataclass(frozen=True)
class _Shown:
    """The kinds that exemplars show."""

    names: list[str]
    prompts: list[Prompt]
    stretch: float
    size: float  # of the objects, in pixels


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
        sensitivity: float = DEFAULT_SENSITIVITY,
        size: float | None = None,
    ) -> None:
        if match not in ("template", "seeds"):
            raise InputError(f"match {match!r}: choose template or seeds")
        if size is not None and not _LEAST_SIZE <= size < math.inf:
            raise InputError(Keyword("size"), f" {size}: must be the objects' width in pixels, {_LEAST_SIZE} or more")
        require_share("granularity", granularity)
        require_share("sensitivity", sensitivity)
        self.exemplars, self.channel, self.z, self.weights = exemplars, channel, z, weights
        self.granularity, self.sensitivity, self.size = granularity, sensitivity, size
        self.model, self.calibration = load_detector(weights), load_calibration(weights)
        self._taught, self._given_plane = load_taught(weights), (channel, z)
        if self._taught:
            self.channel = self._taught.channel if channel is None else channel
            self.z = self._taught.z if z is None else z
        self.descriptor = choose_descriptor(self.model, descriptor)
        self._is_seeded = match == "seeds" or not isinstance(self.model, Detector)
        self._shown: _Shown | None = None
        if exemplar_image is not None:
            pixels = self._read(exemplar_image)
            if not (boxes := exemplar_boxes(exemplars, pixels, weights)):
                raise InputError(
                    Keyword("exemplar_image"), ": needs at least one box on it; give ", Keyword("exemplars")
                )
            self._shown = self._rescaled(self._show(pixels, boxes)[1])

    def __call__(self, image: Picture) -> Count:
        pixels = self._read(image)
        if self._shown:
            return self._matching(pixels, self._finder(pixels, self._shown.stretch), self._shown, drawn_here=False)
        if boxes := exemplar_boxes(self.exemplars, pixels, self.weights):
            return self._matching(pixels, *self._show(pixels, boxes), drawn_here=True)
        if self._taught:
            candidates, size = count_taught(self.model, pixels, self._taught, self.calibration, self.size)
            return self._count(pixels, candidates, size, had_exemplars=True)
        return self._at_size(pixels, self.size) if self.size else self._at_best_size(pixels)

    def _read(self, image: Picture) -> np.ndarray:
        """A taught channel and plane are those of files. A picture in memory has been chosen already."""
        channel, z = (self.channel, self.z) if isinstance(image, str | os.PathLike) else self._given_plane
        return as_rgb(image, channel, z)

    def _finder(self, pixels: np.ndarray, stretch: float = 1) -> Finder:
        return Finder(self.model, pixels, self.descriptor, stretch)

    def _show(self, pixels: np.ndarray, boxes: dict[str, np.ndarray]) -> tuple[Finder, _Shown]:
        exemplars = list(boxes.values())
        finder = self._finder(pixels, 1 if self._is_seeded else stretch_for(exemplars))
        if self._is_seeded:  # embeddings tell size, so seeds must be seen at the zoom of the objects that they join
            zoom = finder.zoom_for(box_size(np.vstack(exemplars)))
            prompts = [finder.prompt(part, zoom) for part in exemplars]
        else:
            prompts = finder.prompts(exemplars)
        size = geometric_mean(np.concatenate([prompt.exemplars.sizes for prompt in prompts]))
        return finder, _Shown(list(boxes), prompts, finder.stretch, size)

    def _rescaled(self, shown: _Shown) -> _Shown:
        """For pictures whose objects are `self.size` across, if that is given, and not as large as the exemplars."""
        if not self.size:
            return shown
        prompts = [
            replace(prompt, zoom=min(prompt.zoom * shown.size / self.size, MAX_ZOOM)) for prompt in shown.prompts
        ]
        return replace(shown, prompts=prompts, size=self.size)

    def _matching(self, pixels: np.ndarray, finder: Finder, shown: _Shown, drawn_here: bool) -> Count:
        if self._is_seeded:
            found = clustering.objects_at(finder, shown.prompts[0].zoom)
            candidates = clustering.seeded(found, shown.prompts, shown.names)
        else:
            candidates = matching.match(finder, shown.prompts, shown.names, self.calibration, drawn_here)
        return self._count(pixels, candidates, shown.size, had_exemplars=True)

    def _at_best_size(self, pixels: np.ndarray) -> Count:
        finder = self._finder(pixels)
        levels = rank_levels(list(survey.levels(finder)), self.calibration.sizes)
        if not levels:
            return self._count(pixels, matching.pooled([], []), _UNKNOWN_SIZE * max(pixels.shape))
        found = self._near_size(pixels, finder, levels[0].size)
        if not found.total and len(levels) > 1 and (second := self._near_size(pixels, finder, levels[1].size)).total:
            found, levels = second, levels[1:]
        others = other_sizes(levels[1:], found.detections)
        return replace(found, search=replace(found.search, other_sizes=others, count_at=partial(self._at_size, pixels)))

    def _near_size(self, pixels: np.ndarray, finder: Finder, guess: float) -> Count:
        found = self._count(pixels, self._discover(finder, guess, any_size=True), guess)
        if found.total and not like_sizes(size := float(np.median(found.detections.sizes)), guess):
            # The guess led to the objects, but their own size shows them better.
            return self._count(pixels, self._discover(finder, size, any_size=True), size)
        return found

    def _at_size(self, pixels: np.ndarray, size: float) -> Count:
        return self._count(pixels, self._discover(self._finder(pixels), size, any_size=False), size)

    def _discover(self, finder: Finder, size: float, any_size: bool) -> Candidates:
        if self._is_seeded:
            return clustering.clustered(clustering.objects_at(finder, finder.zoom_for(size)))
        return discover(finder, size, self.calibration, any_size)

    def _count(self, pixels: np.ndarray, candidates: Candidates, size: float, had_exemplars: bool = False) -> Count:
        search = Search(size, Doubts(self.calibration.doubt, had_exemplars))
        return Count.of(pixels, candidates, search, self.granularity, self.sensitivity)


def count(
    image: Picture,
    exemplars: Exemplars = None,
    *,
    exemplar_image: Picture | None = None,
    granularity: float = DEFAULT_GRANULARITY,
    sensitivity: float = DEFAULT_SENSITIVITY,
    size: float | None = None,
    match: Match = "template",
    channel: int | None = None,
    weights: str | Path | None = None,
    descriptor: Descriptor | None = None,
    z: Plane = None,
) -> Count:
    """Count the repeated objects of a picture, or those like the `exemplars`. docs/count.md has the details."""
    counter = Counter(exemplars, exemplar_image, granularity, match, channel, weights, descriptor, z, sensitivity, size)
    return counter(image)
