"""The instances as they were photographed: their own pixels, and where those are hidden, the pixels of their like."""

from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np
from torch import Tensor

from training.retouching.parts import Parts, rim_width
from training.retouching.smoothing import extend
from training.retouching.sprites import Sprite
from training.retouching.windows import Window, blurred, distance_to, widened
from training.scene.elements import Elements
from training.scene.frames import frame_window, placed, prototype_sprite, square_to_frame, to_frame

_GLIMPSE = 24  # side of the small views by which instances are compared: exactness against time
_LEAST_HIDDEN = 0.025  # of an instance; less than this is a neighbour that merely touches it
_MOST_DONORS = 3
_OUTLINE_STEPS = 25  # a prototype's edge is about this many times narrower than the prototype
_SEAM = 0.04  # of an instance's size: the width over which borrowed pixels take on its tone


class Originals:
    """The elements are the fit's, before any edit and from back to front. Instance `id` has the label `id + 1`."""

    def __init__(self, parts: Parts, prototypes: list[Tensor], elements: Elements, ids: np.ndarray) -> None:
        self.parts, self.prototypes, self.elements, self.ids = parts, prototypes, elements, ids
        self.index = {id: index for index, id in enumerate(ids.tolist())}
        self._depth = np.full(max(ids.max(initial=0) + 1, *parts.boxes, 0) + 1, -1)  # by label; -1 for the ground
        self._depth[ids + 1] = np.arange(len(ids))

    def sprite(self, id: int) -> Sprite:
        """The whole instance, where the photo has it."""
        index = self.index[id]
        frame = to_frame(self.elements, index)
        window = frame_window(frame)
        model = placed(self.prototype(index), frame, window)
        if id + 1 not in self.parts.boxes:
            return model
        own = self.parts.sprite(id + 1)
        if self.is_whole(id):
            return own

        window = Window.holding([window, own.window])
        own, model = own.at(window), model.at(window)
        # The prototype's outline is enlarged and soft, so it is drawn again as sharp as a photographed one.
        outline = (0.5 + (model.alpha - 0.5) * max(model.size / _OUTLINE_STEPS, 1.5)).clip(0, 1)
        hidden = self._hidden(index, window)
        alpha = np.where(hidden, outline, own.alpha)
        colors, known = own.colors.copy(), (own.alpha > 0.99) & ~hidden
        missing = hidden & (alpha > 0)
        for donor in self._donors(index):
            lent = self._visible(donor)
            lent = lent.warped(np.linalg.inv(frame) @ to_frame(self.elements, donor), window)
            _borrow(colors, known, missing, lent.colors, lent.alpha > 0.99, model.size)
        # Along the outline no donor is opaque, and the nearest colours go on. The prototype gives what none shows.
        far = missing & (distance_to(known) > rim_width(model.size))
        _borrow(colors, known, far, model.colors, model.alpha > 0, model.size)
        colors = np.where((missing & ~known)[..., None], extend(colors, known), colors)
        return Sprite(window, colors, alpha)

    def prototype(self, index: int, appearance: float | None = None) -> Sprite:
        """As the fit drew the element with this index, or at another appearance."""
        elements = self.elements
        appearance = float(elements.appearance[index]) if appearance is None else appearance
        return prototype_sprite(self.prototypes[elements.prototype[index]], appearance, elements.color[index])

    def is_whole(self, id: int) -> bool:
        """Whether the photo shows all of an instance."""
        _, shown, hidden = self._glimpses
        index = self.index[id]
        return bool(shown[index].any() and hidden[index].sum() < _LEAST_HIDDEN * shown[index].sum())

    def typical(self, prototype: int) -> int | None:
        """The id of the instance that best stands for a prototype: as whole, and as near its kind's mean, as any."""
        members = np.flatnonzero(self.elements.prototype.numpy() == prototype)
        if not len(members):
            return None
        colors, shown, hidden = (values[members] for values in self._glimpses)
        mean = (colors * shown[..., None]).sum(0) / shown.sum(0).clip(1)[..., None]
        area = shown.sum((1, 2)).clip(1)
        oddness = (np.abs(colors - mean).sum(3) * shown).sum((1, 2)) / area
        misshapen = np.abs(shown - shown.mean(0)).sum((1, 2)) / area
        rank = oddness / (np.median(oddness) + 1) + 3 * misshapen + 20 * hidden.sum((1, 2)) / area
        return int(self.ids[members[rank.argmin()]])

    def _hidden(self, index: int, window: Window) -> np.ndarray:
        """Where something in front, or the picture's edge, may hide an element; with the rim that it discolours."""
        owners = window.cut(self.parts.labels, outside=-1)
        in_front = (owners > 0) & (self._depth[owners] > index)
        return widened(in_front, rim_width(self.parts.sizes[self.ids[index] + 1])) | (owners < 0)

    def _visible(self, index: int) -> Sprite:
        own = self.parts.sprite(int(self.ids[index]) + 1)
        return replace(own, alpha=own.alpha * ~self._hidden(index, own.window))

    def _donors(self, index: int) -> list[int]:
        """Elements of its kind that show what it hides, and are most like it where it shows."""
        colors, shown, hidden = self._glimpses
        kinds = self.elements.prototype.numpy()
        others = np.flatnonzero((kinds == kinds[index]) & shown.any((1, 2)))
        others = others[others != index]
        shared = shown[others] & shown[index]
        overlap = shared.sum((1, 2)).clip(1)
        difference = (colors[others] - colors[index]) * shared[..., None]
        # A difference of tone counts for little, since it is taken out.
        difference -= 0.7 * shared[..., None] * difference.sum((1, 2), keepdims=True) / overlap[:, None, None, None]
        unlikeness = np.sqrt(np.square(difference).sum((1, 2, 3)) / overlap) + 2
        wanted, donors = hidden[index].copy(), []
        for _ in range(_MOST_DONORS):
            worth = (shown[others] & wanted).sum((1, 2)) * np.sqrt(overlap) / unlikeness**2
            if not worth.any():
                break
            donors.append(int(others[worth.argmax()]))
            wanted &= ~shown[donors[-1]]
        return donors

    @cached_property
    def _glimpses(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The photo through each element's frame: (N, S, S, 3) colours, and (N, S, S) where it shows and is hidden."""
        count, photo, labels = len(self.ids), self.parts.photo, self.parts.labels
        colors = np.zeros((count, _GLIMPSE, _GLIMPSE, 3), np.float32)
        shown, hidden = np.zeros((2, count, _GLIMPSE, _GLIMPSE), bool)
        fine = 2 * _GLIMPSE  # samples across, of which each four are averaged
        xs, ys = np.meshgrid(np.arange(fine) + 0.5, np.arange(fine) + 0.5)
        grid = np.dstack([xs, ys, np.ones_like(xs)]) @ square_to_frame(fine).T
        for index, id in enumerate(self.ids.tolist()):
            places = np.floor(grid @ np.linalg.inv(to_frame(self.elements, index))[:2].T)
            inside = places.clip(0, np.array(labels.shape[::-1]) - 1)
            x, y = np.moveaxis(inside.astype(int), 2, 0)
            owners = np.where((places == inside).all(2), labels[y, x], -1)[::2, ::2]
            colors[index] = cv2.resize(photo[y, x], (_GLIMPSE, _GLIMPSE), interpolation=cv2.INTER_AREA)
            outline = cv2.resize(self.prototype(index).alpha, (_GLIMPSE, _GLIMPSE)) > 0.5
            shown[index] = owners == id + 1
            hidden[index] = outline & ((owners < 0) | (self._depth[owners] > index))
        return colors, shown, hidden


def _borrow(
    colors: np.ndarray, known: np.ndarray, missing: np.ndarray, lent: np.ndarray, offered: np.ndarray, size: float
) -> None:
    """Give the `missing` pixels of `colors` the `lent` ones that are `offered`, and add them to the `known`."""
    taken, shared = missing & offered & ~known, known & offered
    if not taken.any():
        return
    if shared.any():
        # Near the seam the tone is that of the seam, and farther off that of the whole.
        difference = colors - lent
        seam = max(_SEAM * size, 1)
        local, overall = blurred(extend(difference, shared), seam), np.median(difference[shared], axis=0)
        nearness = np.exp(-distance_to(shared) / (3 * seam))[..., None]
        lent = lent + nearness * local + (1 - nearness) * overall
    colors[taken] = lent[taken].clip(0, 255)
    known |= taken
