"""Part of a picture at one zoom, as a detector sees it. Boxes go in and come out in the picture's own pixels."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from synthgen.common.drawing import resize
from training.common.geometry import Window
from training.config import Descriptor
from training.detecting.detections import Detections
from training.networks.backbones import TOKEN


class View(ABC):
    def __init__(self, model: Any, image: np.ndarray, zoom: float, window: Window, stretch: float = 1) -> None:
        left, top, right, bottom = window
        extent = np.array([right - left, bottom - top])
        size = TOKEN * np.rint(extent * zoom * stretch ** np.array([-0.5, 0.5]) / TOKEN).astype(int).clip(2)
        self.model, self.zoom, self.origin, self.scale = model, zoom, np.array([left, top]), size / extent
        pixels = image[top:bottom, left:right]
        if stretch != 1:  # one axis at a time, or the one that shrinks would alias
            pixels = resize(pixels, int(size[0]), len(pixels))
        self.pixels = resize(pixels, *size.tolist())

    def local(self, boxes: np.ndarray) -> np.ndarray:
        """(N, 4) boxes of the picture, in this view's pixels."""
        return (boxes - np.tile(self.origin, 2)) * np.tile(self.scale, 2)

    @abstractmethod
    def proposals(self, least_score: float) -> Detections:
        """Every object of at least this score, whatever its kind."""

    @abstractmethod
    def inside(self, boxes: np.ndarray) -> Detections:
        """The object in each of (N, 4) boxes, however low its score."""

    @abstractmethod
    def describe(self, found: Detections, descriptor: Descriptor) -> Detections:
        """The same objects, with their embeddings and, if the detector has them, their looks."""
