"""A photo with a label map, taken apart into objects, shadows and ground."""

import math
from collections.abc import Iterable
from functools import cached_property

import cv2
import numpy as np

from synthgen.common.label_maps import measure
from training.retouching.matting import lift
from training.retouching.quilting import continue_ground
from training.retouching.shadows import LONGEST, Light, cast, darkness_of, estimate_light
from training.retouching.smoothing import as_bytes, extend
from training.retouching.sprites import Sprite
from training.retouching.windows import Window, blurred, distance_to, joined_to, widened

_LIGHT_SAMPLES = 12  # objects from which the light is estimated: sureness against time
# Erased around an object: some pixels, and a share of its size. More removes its halo, less spares the ground.
_RIM_PIXELS, _RIM_SHARE = 2, 0.025
# Shares of the light. A deep shadow gets new ground; a fainter one is brightened, and keeps its own.
_DEEP, _VISIBLE = 0.1, 0.008
# A stain stands out by so many levels, and so many times the ground's own variation. Less erases more, rightly or not.
_LEAST_STAIN, _STAIN_SPREADS = 3, 3.5
_PLAIN = 10  # levels of such a stain, below which new ground is as good as the old, and replaces a whole shadow
_LEAST_FREE = 0.45  # of the ground, that must be clear of holes and shadows


def rim_width(size: float) -> float:
    """Pixels around an object of this size that may hold some of its colour."""
    return _RIM_PIXELS + _RIM_SHARE * size


class Parts:
    """Objects are named by their values in `labels`. Each is lifted out when it is first needed."""

    def __init__(self, photo: np.ndarray, labels: np.ndarray, exact: bool = False) -> None:
        """`photo` is (H, W, 3) uint8. Unless the (H, W) `labels` are `exact`, each outline is sought anew near them."""
        self.photo, self.labels, self.exact = photo, labels, exact
        stats = measure(np.ascontiguousarray(labels, np.int32), int(labels.max())).tolist()
        self.boxes = {label: Window(*row[:4]) for label, row in enumerate(stats) if label and row[4]}
        self.sizes = {label: math.sqrt(stats[label][4]) for label in self.boxes}
        self._sprites: dict[int, Sprite] = {}

    def sprite(self, label: int) -> Sprite:
        """The part of an object that the photo shows."""
        if label not in self._sprites:
            self._sprites[label] = lift(self.photo, self.labels, label, self.boxes[label], self.exact)
        return self._sprites[label]

    @cached_property
    def light(self) -> Light:
        samples = list(self.boxes)[:: math.ceil(len(self.boxes) / _LIGHT_SAMPLES) or 1]
        return estimate_light(self.photo, self.labels, [(label, self.sprite(label)) for label in samples])

    def without(self, gone: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
        """The photo without these objects and their shadows, and the (H, W) bool mask of where they were."""
        gone = sorted(set(gone) & self.boxes.keys())
        picture, covered = self.photo.copy(), np.zeros(self.labels.shape, bool)
        if not gone:
            return picture, covered
        staying, others_darkness = self._what_stays(gone)
        shaded = np.zeros_like(covered)
        for label in gone:
            self._brighten_and_mark(label, picture, staying, covered, shaded)
        taken, stained = staying | covered | shaded, np.zeros_like(covered)
        for label in gone:
            self._mark_stain(label, picture, taken, stained)

        # In a crowd there is too little ground to copy from, unless the shadows are merely brightened and lend theirs.
        size = float(np.median(list(self.sizes.values())))
        rims, others_shadows = widened(staying, rim_width(size)), others_darkness > _DEEP / 2
        enough = _LEAST_FREE * (~(staying | covered)).sum()
        if (~(taken | stained | rims | others_shadows)).sum() < enough:
            return continue_ground(picture, covered & ~staying, rims), covered
        hole = (covered | shaded | stained) & ~staying
        picture = continue_ground(picture, hole, rims | others_shadows)
        picture[hole] = as_bytes(picture[hole] * (1 - others_darkness[hole, None]))  # the neighbours' shadows stay
        return picture, covered

    def _what_stays(self, gone: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """(H, W) bool of the other objects, and the float32 darkness of their shadows."""
        stays = np.zeros(max(self.boxes) + 1, bool)
        stays[list(self.boxes)] = True
        stays[gone] = False
        staying = stays[self.labels]
        if not stays.any():
            return staying, np.zeros(staying.shape, np.float32)
        # Rough labels overhang the ground, which next to a hole would be left as a rim.
        near = {int(other) for label in gone for other in np.unique(self.labels[self._around(label).slices])}
        for label in sorted(label for label in near if stays[label]):
            box, sprite = self.boxes[label], self.sprite(label)
            staying[box.slices] &= self.labels[box.slices] != label
            staying[sprite.window.slices] |= sprite.alpha > 0.5
        size = float(np.median([self.sizes[label] for label in np.flatnonzero(stays).tolist()]))
        return staying, darkness_of(staying.astype(np.float32), self.light, size)

    def _around(self, label: int) -> Window:
        """The part of the picture that an object and its shadow may touch."""
        return self.boxes[label].grown(math.ceil(2 * LONGEST * self.sizes[label]) + 4) & Window.of(self.photo)

    def _brighten_and_mark(
        self, label: int, picture: np.ndarray, staying: np.ndarray, covered: np.ndarray, shaded: np.ndarray
    ) -> None:
        """Take an object's shadow out of `picture`, and add the object to `covered` and its deep shadow to `shaded`."""
        sprite = self.sprite(label)
        shadow = cast(sprite, self.light, sprite.size)
        window = Window.holding([shadow.window, self._around(label)]) & Window.of(picture)
        area, rim = window.slices, rim_width(sprite.size)
        darkness = window.cut(shadow.alpha, shadow.window)
        covered[area] |= widened(window.cut(sprite.alpha, sprite.window) > 0.5, rim) | (self.labels[area] == label)
        shaded[area] |= widened(darkness > _DEEP, rim / 2)
        dimmed = (darkness > _VISIBLE) & ~staying[area]
        picture[area][dimmed] = as_bytes(picture[area][dimmed] / (1 - darkness[dimmed, None]))

    def _mark_stain(self, label: int, picture: np.ndarray, taken: np.ndarray, stained: np.ndarray) -> None:
        """Add to `stained` what still stands out around an object: a shadow unlike the others, a glow or a lost tip."""
        window, sprite, size = self._around(label), self.sprite(label), self.sizes[label]
        zoom = min(1, 48 / size)
        small = max(round(window.shape[1] * zoom), 1), max(round(window.shape[0] * zoom), 1)
        pixels, own, busy = (
            cv2.resize(values, small, interpolation=cv2.INTER_AREA)
            for values in (
                picture[window.slices],
                window.cut(sprite.alpha, sprite.window),
                taken[window.slices].astype(np.float32),
            )
        )
        free, distance = busy == 0, distance_to(own > 0) / (size * zoom)
        far = free & (distance > 1.4 * LONGEST)
        if far.sum() < (size * zoom) ** 2:
            return
        colors = pixels.astype(np.float32)
        ground = blurred(extend(colors, far), size * zoom / 3)
        difference = np.abs(blurred((colors - ground) * free[..., None], 1)).max(2)
        least = max(_LEAST_STAIN, _STAIN_SPREADS * np.median(difference[far]))
        beside = widened(joined_to(~free, own > 0), 2) & (distance < LONGEST / 2)
        # What goes on farther than a shadow would is a part of the ground, or some other thing.
        # A pattern has blotches of its own, and so less room is given there.
        beyond = far if least < _PLAIN else distance > LONGEST / 2
        stain = np.zeros_like(free)
        for level in (least, 2 * least, 4 * least):
            odd = free & (difference > level)
            stain |= joined_to(odd, beside) & ~joined_to(odd, beyond)
        if least < _PLAIN:
            stain |= darkness_of(own, self.light, size * zoom) > 3 * _VISIBLE
        if stain.any():
            wide = cv2.resize(widened(stain, 1 + size * zoom / 16).astype(np.float32), window.shape[::-1])
            stained[window.slices] |= wide > 0.5


def erase(photo: np.ndarray, labels: np.ndarray, gone: Iterable[int]) -> np.ndarray:
    """The (H, W, 3) uint8 photo without the objects that have these values in the (H, W) labels, or their shadows."""
    return Parts(photo, labels).without(gone)[0]
