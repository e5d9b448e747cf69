"""Part of an image at one zoom, as a detector sees it. Boxes go in and come out in the image's own pixels."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from synthgen.pictures import resize
from training.backbones import TOKEN
from training.counter.detections import Detections

Window = tuple[int, int, int, int]  # x0, y0, x1, y1
Descriptor = Literal["similarity", "classification"]  # the head whose features are clustered


def tiles(width: int, height: int, side: int, margin: int) -> Iterator[tuple[Window, Window]]:
    """Equal cores of at most `side` that cover a rectangle, each with its window `margin` wider."""
    spans = (
        itertools.pairwise(np.linspace(0, n, math.ceil(n / side) + 1).astype(int).tolist()) for n in (height, width)
    )
    for (top, bottom), (left, right) in itertools.product(*spans):
        wider = max(left - margin, 0), max(top - margin, 0), min(right + margin, width), min(bottom + margin, height)
        yield (left, top, right, bottom), wider


class View(ABC):
    threshold: float  # the score from which an object counts, with no exemplar

    def __init__(self, model: Any, image: np.ndarray, zoom: float, window: Window | None = None) -> None:
        left, top, right, bottom = window or (0, 0, image.shape[1], image.shape[0])
        extent = np.array([right - left, bottom - top])
        size = TOKEN * np.rint(extent * zoom / TOKEN).astype(int).clip(2)
        self.model, self.zoom, self.origin, self.scale = model, zoom, np.array([left, top]), size / extent
        self.pixels = resize(image[top:bottom, left:right], *size.tolist())

    def local(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - np.tile(self.origin, 2)) * np.tile(self.scale, 2)

    @abstractmethod
    def glance(self, threshold: float) -> Detections:
        """Every object, quickly, for judging the zoom."""

    @abstractmethod
    def everything(self) -> Detections:
        """Every object that counts."""

    @abstractmethod
    def inside(self, boxes: np.ndarray) -> Detections:
        """The object in each box, however low its score."""

    @abstractmethod
    def embed(self, found: Detections, descriptor: Descriptor) -> Detections:
        """The same objects, with unit-length embeddings."""
