"""Proposing the objects of a whole picture, of any size, from views at the zooms that suit them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
import torch

from training.common.geometry import Window, tiles
from training.config import Descriptor
from training.detecting.center_view import AnyTemplate, CenterView, LooseTemplate
from training.detecting.detections import Detections
from training.detecting.suppression import survivors
from training.detecting.view import View
from training.networks.detector import Detector
from training.networks.device import device
from training.networks.loading import Model, choose_descriptor
from training.networks.matcher import Template, Whitening

Templates = Sequence[AnyTemplate | None]

LEAST_SCORE = 0.08  # nearly every true object has a peak this high; the verifier sorts out the rest
MAX_ZOOM = 4.0
# Sizes here are multiples of the size at which the network was shown objects in training.
_USUALLY_SHOWN = 0.82  # more gives slightly better outlines, in a time that grows with its square
_SHARP_ZOOM, _LEAST_SHOWN = 1.3, 0.6  # more zoom only adds blur and time, unless the objects are still smaller
_CHEAP_SIDE, _MOST_SHOWN = 640, 1.4  # a picture that stays under this many pixels squared may be shown larger
_SHARED_ZOOM = 0.8, 1.3  # a view whose zoom is within these factors of the wanted one is used as it is
_LEVEL_STEP, _LEAST_STEP = 2.8, 1.5  # between the zooms at which a picture is searched for objects of other sizes
_LARGE, _SMALL = 2.0, 0.5  # objects beyond these sizes are also taken from the coarser or the finer level
_HINT_SCORE, _HINT_SIZE, _HINT_SHARE = 0.25, 0.42, 0.1  # so many faint, tiny proposals call for the finer level
_FINEST_LEVEL, _MOST_FINER_SIDE = 1.6, 900  # a finer or larger level would take most of the time, and add mostly specks
_MOST_ASPECT = 3
_THIN = 0.65  # an object of less than this size beside its box's is thin or hollow, and needs more zoom
_BLOCK, _BLOCK_MARGIN = 1600, 96  # in the network's pixels; a block's features are held at once
_KEPT_PIXELS = 4e6  # of the latest views, whose features take about 60 bytes a pixel


@dataclass(frozen=True)
class Prompt:
    """One kind, as its exemplars show it."""

    template: AnyTemplate | None  # Mask R-CNN takes none
    exemplars: Detections
    zoom: float


@dataclass(frozen=True)
class Proposals:
    """Described objects from all levels. Those of different levels may repeat each other."""

    found: Detections
    levels: np.ndarray  # (N,) 0 at the wanted zoom, -1 at the next coarser one, 1 at the finer
    whitenings: list[Whitening]  # of the picture, for each part of `found.looks`

    def parts(self, looks: np.ndarray) -> list[np.ndarray]:
        """(N, C) looks as unit vectors, a part for each frozen cue."""
        ends = np.cumsum([whitening.mean.shape[2] for whitening in self.whitenings])
        return [unit_rows(part) for part in np.split(looks, ends[:-1], axis=1)]

    def whitened(self, looks: np.ndarray) -> np.ndarray:
        """(N, C) unit vectors, without what is common in this picture."""
        ends = np.cumsum([whitening.mean.shape[2] for whitening in self.whitenings])
        parts = torch.from_numpy(looks[None]).to(device()).tensor_split(ends[:-1].tolist(), dim=2)
        whitened = [whiten(part) for whiten, part in zip(self.whitenings, parts, strict=True)]
        return torch.cat(whitened, 2)[0].cpu().numpy() / math.sqrt(len(whitened))


class Finder:
    """Looks at one picture, and keeps its latest views so that none is computed twice."""

    def __init__(
        self, model: Model, image: np.ndarray, descriptor: Descriptor | None = None, stretch: float = 1
    ) -> None:
        """Each view is `stretch` times as tall beside its width as the picture is."""
        self.model, self.image, self.descriptor = model, _spread_tones(image), choose_descriptor(model, descriptor)
        self.shown_size, self.stretch = model.config.object_size, stretch
        self._views: dict[tuple[float, Window], View] = {}

    def zoom_for(self, size: float, planned: Sequence[float] = ()) -> float:
        """The zoom for objects `size` pixels across: one that is `planned` or was viewed, if it is near enough."""
        exact = self.shown_size / size
        needed = min(_USUALLY_SHOWN * exact, max(_SHARP_ZOOM, _LEAST_SHOWN * exact))
        cheap = _CHEAP_SIDE / math.sqrt(self.image.shape[0] * self.image.shape[1])
        wanted = min(max(needed, min(cheap, _MOST_SHOWN * exact)), MAX_ZOOM)
        known = [*planned, *(zoom for zoom, window in self._views if window == self.whole)]
        return next((zoom for zoom in known if _SHARED_ZOOM[0] < zoom / wanted < _SHARED_ZOOM[1]), wanted)

    @property
    def whole(self) -> Window:
        return 0, 0, self.image.shape[1], self.image.shape[0]

    def view(self, zoom: float, window: Window) -> View:
        view = self._views.pop((zoom, window), None) or self._new_view(zoom, window)
        self._views[zoom, window] = view
        while len(self._views) > 1 and sum(kept.pixels[..., 0].size for kept in self._views.values()) > _KEPT_PIXELS:
            del self._views[next(iter(self._views))]
        return view

    def _new_view(self, zoom: float, window: Window) -> View:
        if isinstance(self.model, Detector):
            return CenterView(self.model, self.image, zoom, window, self.stretch)
        from training.detecting.rcnn_view import RcnnView  # importing torchvision takes longer than most counts

        return RcnnView(self.model, self.image, zoom, window, self.stretch)

    def prompts(self, exemplars: list[np.ndarray]) -> list[Prompt]:
        """For each (E, 4) array of boxes, a prompt at the zoom that suits the objects in them."""
        prompts: list[Prompt] = []
        for boxes in exemplars:
            planned = [prompt.zoom for prompt in prompts]
            prompt = self.prompt(boxes, self.zoom_for(box_size(boxes), planned))
            size = geometric_mean(prompt.exemplars.sizes)
            if size < _THIN * box_size(boxes):
                prompt = self.prompt(boxes, self.zoom_for(size, planned))
            prompts.append(prompt)
        return prompts

    def prompt(self, boxes: np.ndarray, zoom: float, loose: bool = False) -> Prompt:
        templates, exemplars = [], []
        for view, part in self._views_of(boxes, zoom):
            if isinstance(view, CenterView):
                template, seen = view.prompt(part)
                templates.append(template)
            else:
                seen = view.inside(part)
            exemplars.append(view.describe(seen, self.descriptor))
        joined = Template.join(templates) if templates else None
        return Prompt(LooseTemplate(joined) if joined and loose else joined, Detections.join(exemplars), zoom)

    def _views_of(self, boxes: np.ndarray, zoom: float) -> Iterator[tuple[View, np.ndarray]]:
        """The whole picture with all the boxes or, if that is too large, each box with its surroundings."""
        if self.fits_a_block(self.whole, zoom):
            yield self.view(zoom, self.whole), boxes
            return
        for box in boxes:
            yield self._new_view(zoom, self.around(box, 2 * _BLOCK_MARGIN / zoom)), box[None]

    def proposals(
        self, zoom: float, templates: Templates = (None,), least_score: float = LEAST_SCORE
    ) -> list[Proposals]:
        """For each template, objects of the size that `zoom` suits and, from other levels, far larger and smaller ones.

        In place of a template, None asks for objects of every kind.
        """
        whitenings: list[Whitening] = []

        def propose(view: View, sizes: tuple[float, float]) -> list[Detections]:
            if isinstance(view, CenterView):
                whitenings[:] = whitenings or view.features.whitenings
                parts = [view.proposals(least_score, template) for template in templates]
            else:
                parts = [view.proposals(least_score)]
            parts = [part[(part.sizes >= sizes[0]) & (part.sizes <= sizes[1])] for part in parts]
            return [view.describe(part, self.descriptor) for part in parts]

        size = self.shown_size / zoom
        by_level = {0: self._scan(zoom, self.whole, partial(propose, sizes=(0, math.inf)))}
        level = -1
        while (least := _LARGE * size * _LEVEL_STEP ** (-level - 1)) < min(self.image.shape[:2]) / 2:
            by_level[level] = self._scan(
                zoom * _LEVEL_STEP**level, self.whole, partial(propose, sizes=(least, math.inf))
            )
            level -= 1
        level = 0
        while (finer := min(zoom * _LEVEL_STEP, _FINEST_LEVEL)) > _LEAST_STEP * zoom:
            if not (window := self._hinted_window(Detections.join(by_level[level]), size)):
                break
            if (finer := min(finer, _MOST_FINER_SIDE / math.sqrt(_area(window)))) < _LEAST_STEP * zoom:
                break
            by_level[level + 1] = self._scan(finer, window, partial(propose, sizes=(0, _SMALL * size)))
            level, zoom, size = level + 1, finer, self.shown_size / finer
        return [
            Proposals(Detections.join(parts), np.repeat(list(by_level), [*map(len, parts)]), whitenings)
            for parts in zip(*by_level.values(), strict=True)
        ]

    def _hinted_window(self, found: Detections, size: float) -> Window | None:
        """Where many objects seem too small for this zoom, such as far ones or a second kind."""
        likely = found[found.scores > _HINT_SCORE]
        tiny = likely.centers[likely.sizes < _HINT_SIZE * size]
        if len(tiny) < max(3, _HINT_SHARE * len(likely)):
            return None
        return self.around(np.concatenate([tiny.min(0), tiny.max(0)]), 3 * size)

    def _scan(self, zoom: float, window: Window, propose: Callable[[View], list[Detections]]) -> list[Detections]:
        """What `propose` finds in a window, block by block if it is large."""
        if self.fits_a_block(window, zoom):
            return propose(self.view(zoom, window))
        by_block = []
        slack = 6 / zoom
        for core, block in tiles(*self.whole[2:], round(_BLOCK / zoom), round(_BLOCK_MARGIN / zoom)):
            # Both blocks report an object that lies on their seam, since they may disagree on which side it is.
            low, high = np.subtract(core[:2], slack), np.add(core[2:], slack)
            parts = propose(self._new_view(zoom, block))
            by_block.append([part[((part.centers > low) & (part.centers < high)).all(1)] for part in parts])
        return [_stitched(parts) for parts in zip(*by_block, strict=True)]

    def around(self, box: np.ndarray, margin: float) -> Window:
        wider = box + np.array([-margin, -margin, margin, margin])
        left, top, right, bottom = wider.clip(0, self.whole[2:] * 2).astype(int).tolist()
        return left, top, right, bottom

    @staticmethod
    def fits_a_block(window: Window, zoom: float) -> bool:
        return _area(window) * zoom**2 <= (_BLOCK + 2 * _BLOCK_MARGIN) ** 2


def _area(window: Window) -> int:
    left, top, right, bottom = window
    return (right - left) * (bottom - top)


def _stitched(blocks: Sequence[Detections]) -> Detections:
    found, sources = Detections.join(blocks), np.repeat(np.arange(len(blocks)), [*map(len, blocks)])
    return found[survivors(found, 0.5, sources, nests=np.arange(len(found)))]


def stretch_for(exemplars: list[np.ndarray]) -> float:
    """The stretch that thickens long things which all lie level or all stand upright, as in a stack or on a shelf."""
    boxes = np.vstack(exemplars)
    flatness = np.log((boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1]))
    excess = np.sign(flatness) * (np.abs(flatness) - math.log(_MOST_ASPECT)).clip(0)
    is_aligned = len(boxes) > 1 and (excess * excess[0] > 0).all()
    return math.exp(excess.mean()) if is_aligned else 1.0


def box_size(boxes: np.ndarray) -> float:
    """The typical side of (N, 4) boxes."""
    return geometric_mean(boxes[:, 2:] - boxes[:, :2])


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-6)


def geometric_mean(values: np.ndarray) -> float:
    return math.exp(np.log(values).mean())


def _spread_tones(image: np.ndarray) -> np.ndarray:
    """Brighten a picture that uses little of the range, as microscopes' often do, short of amplifying mere noise."""
    step = max(round(math.sqrt(image.size / 3e5)), 1)
    high = float(np.percentile(image[::step, ::step].max(2), 99.9))
    return cv2.convertScaleAbs(image, alpha=min(160 / max(high, 1), 8)) if high < 160 else image
