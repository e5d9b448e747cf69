"""Finding the objects of a whole image, of any size: every one, or those like the exemplars."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import methodcaller

import cv2
import numpy as np

from training.common.geometry import Window, tiles
from training.config import Descriptor
from training.counter.center_view import CenterView
from training.counter.detections import Detections
from training.counter.matching import settle_kinds, without_strangers
from training.counter.scale import MAX_ZOOM, find_size
from training.counter.view import View
from training.counter.views import make_view
from training.networks.detector import Template
from training.networks.loading import Model, choose_descriptor

_SIZE = 38.0  # pixels across at which the network is shown the objects
_SHARP_ZOOM, _LEAST_SIZE = 2.8, 26.0  # further zoom only adds blur, unless the objects are still smaller than this
_HINT, _TINY, _TINY_SHARE = 0.25, 22, 0.1  # so many faint detections of so few pixels call for a closer look
_SMALL = 28  # objects of fewer pixels are taken from that closer look
_BLOCK, _BLOCK_MARGIN = 1920, 96  # in the network's pixels; a block's features are held at once
_SHARED_ZOOM = 0.75, 1.3  # a view whose zoom is within these factors of the wanted one is used as it is


@dataclass(frozen=True)
class Prompt:
    """One kind, as its exemplars show it."""

    template: Template | None  # Mask R-CNN takes none
    embeddings: np.ndarray  # (E, 64)
    zoom: float


class Finder:
    """Looks at one image, and keeps its whole views so that no zoom is computed twice."""

    def __init__(self, model: Model, image: np.ndarray, descriptor: Descriptor | None = None) -> None:
        self.model, self.image, self.descriptor = model, _spread_tones(image), choose_descriptor(model, descriptor)
        self._views: list[View] = []

    def everything(self, size: float | None = None) -> Detections:
        """Every object at the image's dominant scale, or at about `size` pixels."""
        return self._at_size(size, self._at_two_scales)

    def proposals(self, least_score: float) -> Detections:
        """The network's own detections at the dominant scale, down to a low score, with no second look."""
        return self._at_size(None, methodcaller("glance", least_score))

    def prompts(self, exemplars: list[np.ndarray], size: float | None = None) -> list[Prompt]:
        """A prompt for each (E, 4) array of boxes, at the zoom that suits those boxes or else objects of `size`."""
        prompts: list[Prompt] = []
        for boxes in exemplars:
            zoom = self._zoom_for(size or box_size(boxes), *(prompt.zoom for prompt in prompts))
            looks = [
                (self._view_of(part, zoom), part) for part in (boxes[:, None] if self._is_large(zoom) else [boxes])
            ]
            templates = [view.template(part) for view, part in looks if isinstance(view, CenterView)]
            embeddings = np.vstack([view.embed(view.inside(part), self.descriptor).embeddings for view, part in looks])
            prompts.append(Prompt(Template.mean(templates) if templates else None, embeddings, zoom))
        return prompts

    def like(self, prompts: list[Prompt]) -> Detections:
        """The objects of the prompted kinds; `kinds` indexes `prompts`."""
        parts = [
            without_strangers(self._scan(prompt.zoom, methodcaller("like", prompt.template, kind)), prompt.embeddings)
            for kind, prompt in enumerate(prompts)
        ]
        return settle_kinds(Detections.join(parts), [prompt.embeddings for prompt in prompts])

    def inside(self, box: np.ndarray) -> Detections:
        """The one object in a box."""
        view = self._view_of(box[None], self._zoom_for(box_size(box[None])))
        return view.embed(view.inside(box[None]), self.descriptor)

    def _at_size(self, size: float | None, detect: Callable[[View], Detections]) -> Detections:
        if size is None:
            size, self._views = find_size(self.model, self.image)
        return self._scan(self._zoom_for(size), detect) if size else Detections.empty()

    def _at_two_scales(self, view: View) -> Detections:
        """Where many objects are too small for this zoom, such as far ones or a second kind, look twice as closely."""
        found = view.everything()
        hints = view.glance(_HINT)
        tiny = hints[hints.sizes * view.zoom < _TINY]
        if len(tiny) < max(3, _TINY_SHARE * len(found)) or 2 * view.zoom > MAX_ZOOM:
            return found
        margin = _SIZE / view.zoom
        around = np.concatenate([tiny.centers.min(0) - margin, tiny.centers.max(0) + margin])
        window = self._clipped(around)
        if np.subtract(window[2:], window[:2]).prod() * (2 * view.zoom) ** 2 > _BLOCK**2:
            return found
        closer = make_view(self.model, self.image, 2 * view.zoom, window).everything()
        closer = closer[closer.sizes * view.zoom < _SMALL]
        large = found[found.sizes * view.zoom >= _SMALL]
        # What lies within a large object is a part of it.
        owners = large.moved(view.scale, -view.origin * view.scale).paint(*view.pixels.shape[:2])
        x, y = ((closer.centers - view.origin) * view.scale).astype(int).clip(0, np.subtract(owners.shape[::-1], 1)).T
        closer = closer[owners[y, x] == 0]
        both = Detections.join([replace(part, origins=np.full(len(part), n)) for n, part in enumerate((found, closer))])
        return both.distinct(across_origins=True, rank=both.scores + both.origins)

    def _clipped(self, box: np.ndarray) -> Window:
        left, top, right, bottom = box.clip(0, self.image.shape[1::-1] * 2).astype(int).tolist()
        return left, top, right, bottom

    def _zoom_for(self, size: float, *known: float) -> float:
        wanted = min(_SIZE / size, max(_SHARP_ZOOM, _LEAST_SIZE / size), MAX_ZOOM)
        zooms = [*known, *(view.zoom for view in self._views)]
        return next((zoom for zoom in zooms if _SHARED_ZOOM[0] < zoom / wanted < _SHARED_ZOOM[1]), wanted)

    def _is_large(self, zoom: float) -> bool:
        return self.image.shape[0] * self.image.shape[1] * zoom**2 > _BLOCK**2

    def _whole(self, zoom: float) -> View:
        if not any(view.zoom == zoom for view in self._views):
            self._views = [*self._views[-2:], make_view(self.model, self.image, zoom)]
        return next(view for view in self._views if view.zoom == zoom)

    def _view_of(self, boxes: np.ndarray, zoom: float) -> View:
        """The whole image or, if that is too large, the surroundings of the first box."""
        if not self._is_large(zoom):
            return self._whole(zoom)
        return make_view(self.model, self.image, zoom, self._clipped(boxes[0] + np.array([-1, -1, 1, 1]) * 192 / zoom))

    def _scan(self, zoom: float, detect: Callable[[View], Detections]) -> Detections:
        if not self._is_large(zoom):
            view = self._whole(zoom)
            return view.embed(detect(view), self.descriptor)
        parts: list[Detections] = []
        slack = 6 / zoom
        for core, window in tiles(
            self.image.shape[1], self.image.shape[0], round(_BLOCK / zoom), round(_BLOCK_MARGIN / zoom)
        ):
            view = make_view(self.model, self.image, zoom, window)
            found = view.embed(detect(view), self.descriptor)
            # Both blocks report an object that lies on their seam, since they may disagree on which side it is.
            mine = np.all((found.centers > np.subtract(core[:2], slack)) & (found.centers < np.add(core[2:], slack)), 1)
            parts.append(replace(found, origins=np.full(len(found), len(parts)))[mine])
        return Detections.join(parts).distinct(across_origins=True)


def box_size(boxes: np.ndarray) -> float:
    return math.exp(np.log(boxes[:, 2:] - boxes[:, :2]).mean())


def _spread_tones(image: np.ndarray) -> np.ndarray:
    """Brighten a picture that uses little of the range, as microscopes' often do, short of amplifying mere noise."""
    step = max(round(math.sqrt(image.size / 3e5)), 1)
    high = float(np.percentile(image[::step, ::step].max(2), 99.9))
    return cv2.convertScaleAbs(image, alpha=min(160 / max(high, 1), 8)) if high < 160 else image
