"""Part of an image at one zoom, as a detector sees it. Boxes go in and come out in the image's own pixels."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from synthgen.common.drawing import resize
from training.common.geometry import Window
from training.config import Descriptor
from training.counter.detections import Detections
from training.networks.backbones import TOKEN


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
