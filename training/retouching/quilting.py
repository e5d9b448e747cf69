"""Filling holes in the ground with patches of the same picture, so that its pattern and grain go on.

A hole is filled block by block, from its edge inwards. Each block is copied whole from the place whose surroundings
match its own best, and its tone is bent to meet them. Copying large blocks keeps a weave's phase and the grain's
strength, both of which are lost by methods that average small patches.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from training.retouching.smoothing import as_bytes, extend
from training.retouching.windows import Window, blurred, distance_to

_BLOCK = 0.6  # its side over the radius of the hole; larger blocks have fewer seams, and fewer places to come from
_GAP = 0.4  # and at most this share of the widest stretch of free ground
_SMALLEST_BLOCK = 12  # pixels
_CONTEXT = 0.4  # of a block's side: the margin in which it must match
_SEARCH = 8  # blocks: how far away a source may be. Farther finds a better match, in more time and in other light
_LEAST_SEARCH = 64  # pixels
_COARSE_BLOCK = 12  # pixels; the search runs at the resolution where a block is about this large
_FINALISTS = 3  # places that are then compared at full resolution
_PROBE = 80  # pixels: the side of the part that is compared there
_FINE = 3  # the weight of that comparison beside the coarse one; more keeps a weave's phase, less the larger pattern
_BROAD = 0.5  # of a block's side: what varies more slowly is tone, and not pattern
_TONE = 0.3  # the weight of a difference in broad tone, which pasting mostly removes, beside that of the pattern
_GRAIN = 6.0  # of a difference in the amount of fine detail; without it, smooth places match everything best
_GUESS = 0.05  # of a pixel that is not filled yet, compared with a smooth guess; it keeps stains from being copied
_TAKEN = 3e4  # squared levels that a source pays for being wholly off the free ground
_SEAM = 1 / 16  # of a block's side: finer differences along its edge are not bent away, or they would smear
_MOST_THREADS = 4  # each holds a few copies of its hole's surroundings
_FEATHER = 0.12  # of a block's side: the width over which it fades into the blocks before it


def continue_ground(image: np.ndarray, hole: np.ndarray, occupied: np.ndarray) -> np.ndarray:
    """The (H, W, 3) uint8 image with new ground in its `hole`. Both masks are (H, W) bool.

    Pixels that are `occupied` are not ground: they are neither copied nor matched, and stay as they are.
    """
    result, free = image.copy(), ~(hole | occupied)
    count, parts, boxes, _ = cv2.connectedComponentsWithStats(hole.view(np.uint8))

    def fill(part: int) -> None:
        left, top, width, height = boxes[part, :4].tolist()
        box = Window(left, top, left + width, top + height)
        radius = float(distance_to(box.grown(1).cut(parts) != part).max())
        block = max(round(_BLOCK * radius), _SMALLEST_BLOCK)
        area = box.grown(max(_SEARCH * block, _LEAST_SEARCH)) & Window.of(image)
        own = parts[area.slices] == part
        # Blocks must fit into the gaps that there are to copy from.
        stride = math.ceil(block / _COARSE_BLOCK)
        widest_gap = 2 * stride * float(distance_to(~free[area.slices][::stride, ::stride]).max())
        block = round(np.clip(_GAP * widest_gap, max(block / 3, _SMALLEST_BLOCK), block))
        filled = _Quilt(image[area.slices], own, free[area.slices], block).filled()
        inner = box.within(area)
        result[box.slices][own[inner]] = filled[inner][own[inner]]

    # Each hole reads only the picture as it was, and OpenCV releases the GIL.
    with ThreadPoolExecutor(min(cv2.getNumThreads(), _MOST_THREADS)) as pool:
        list(pool.map(fill, range(1, count)))
    return result


class _Quilt:
    """One hole, and the free ground around it."""

    def __init__(self, image: np.ndarray, hole: np.ndarray, free: np.ndarray, block: int) -> None:
        self.block, self.step = block, max(round(block / _COARSE_BLOCK), 1)
        self.hole, self.free = hole, free
        self.known = free.copy()  # and what has been filled since
        self.pixels = image.copy()
        self.whole = Window.of(image)

        coarse = self._coarse(image)
        self.coarse_free = self._coarse(free.astype(np.float32)) > 0.99
        if not self.coarse_free.any():
            self.coarse_free = self._coarse(free.astype(np.float32)) > 0
        self.guess = extend(coarse, self.coarse_free)
        self.tone = (1 - _TONE) * blurred(self.guess, block / self.step * _BROAD) + _TONE * self.guess.mean((0, 1))
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        grain = self._coarse(cv2.absdiff(grey, cv2.blur(grey, (3, 3))))
        inner = cv2.erode(self.coarse_free.view(np.uint8), np.ones((3, 3))).view(bool)
        self.grain = _GRAIN * blurred(extend(grain, inner), block / self.step / 8)
        self.features = np.dstack([self.guess - self.tone, self.grain])
        self.power = np.square(self.features).sum(2)

        # Wherever a source is not free after all, it gives the smooth guess and never an object.
        smooth = cv2.resize(as_bytes(self.guess), None, fx=self.step, fy=self.step)
        cv2.copyTo(smooth[: image.shape[0], : image.shape[1]], (~free).view(np.uint8), self.pixels)
        self.source = self.pixels.copy()

    def filled(self) -> np.ndarray:
        for core in self._blocks():
            patch = core.grown(self.step * math.ceil(_CONTEXT * self.block / self.step)) & self.whole
            wanted = np.zeros(patch.shape, bool)
            wanted[core.within(patch)] = self.hole[core.slices] & ~self.known[core.slices]
            if wanted.any():
                fade = self.hole[patch.slices] * (1 - distance_to(wanted) / (_FEATHER * self.block + 1)).clip(0)
                self._paste(self._best_source(patch, fade > 0), patch, fade)
        return self.pixels

    def _coarse(self, values: np.ndarray) -> np.ndarray:
        """Float32 means of cells of `step` pixels. The last cells are completed by repeating the edge."""
        if self.step > 1:
            below, beside = (-side % self.step for side in values.shape[:2])
            padded = cv2.copyMakeBorder(values, 0, below, 0, beside, cv2.BORDER_REPLICATE)
            values = cv2.resize(padded, None, fx=1 / self.step, fy=1 / self.step, interpolation=cv2.INTER_AREA)
        return values.astype(np.float32)

    def _blocks(self) -> list[Window]:
        """They cover the hole on the coarse grid. Those that the most pattern leads into come first."""
        box, step = Window.around(self.hole), self.step

        def edges(start: int, end: int) -> list[int]:
            cells = np.linspace(start // step, math.ceil(end / step), max(round((end - start) / self.block), 1) + 1)
            return (np.rint(cells).astype(int) * step).tolist()

        xs, ys = edges(box.left, box.right), edges(box.top, box.bottom)
        cores = [
            Window(xs[column], ys[row], xs[column + 1], ys[row + 1]) & self.whole
            for row in range(len(ys) - 1)
            for column in range(len(xs) - 1)
        ]
        pattern = blurred((np.sqrt(self.power) + 1) * self.coarse_free, self.block / step)
        return sorted(cores, key=lambda core: -float(pattern[self._cells(core).slices].mean()))

    def _cells(self, window: Window) -> Window:
        step = self.step
        return Window(window.left // step, window.top // step, -(-window.right // step), -(-window.bottom // step))

    def _best_source(self, patch: Window, written: np.ndarray) -> Window:
        cells = self._cells(patch)
        reach = max(_SEARCH * self.block, _LEAST_SEARCH) // self.step
        search = cells.grown(reach) & Window.of(self.power)
        known = self._coarse(self.known[patch.slices].astype(np.float32))
        weight = np.maximum(known, _GUESS)
        weight /= weight.sum()
        pattern = self._coarse(self.pixels[patch.slices]) - self.tone[cells.slices]
        template = np.dstack([pattern, self.grain[cells.slices]]) * weight[..., None]

        # The weighted squared difference, less the template's own power, which is the same everywhere.
        cost = _correlate(self.power[search.slices], weight) - 2 * _correlate(self.features[search.slices], template)
        needed = self._coarse(written.astype(np.float32))
        taken = (~self.coarse_free[search.slices]).astype(np.float32)
        penalty = _TAKEN * _correlate(taken, needed / needed.sum())
        cost += penalty

        finalists, probe = [], self._probe(patch)
        for _ in range(_FINALISTS if self.step > 1 else 1):
            row, column = (int(index) for index in np.unravel_index(cost.argmin(), cost.shape))
            coarse_cost = float(cost[row, column])
            if coarse_cost == np.inf:
                break
            cost[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3] = np.inf
            dx, dy = search.left + column - cells.left, search.top + row - cells.top
            fine_cost, source = self._adjusted(patch.shifted(dx * self.step, dy * self.step), patch, probe)
            finalists.append((coarse_cost + fine_cost, source))
        return min(finalists)[1]

    def _probe(self, patch: Window) -> Window:
        """The part of a patch in which fine detail is compared: where most of it is known."""
        height, width = (min(side, _PROBE) for side in patch.shape)
        lefts = np.linspace(patch.left, patch.right - width, 3).astype(int).tolist()
        tops = np.linspace(patch.top, patch.bottom - height, 3).astype(int).tolist()
        probes = [Window(left, top, left + width, top + height) for left in lefts for top in tops]
        return max(probes, key=lambda probe: np.count_nonzero(self.known[probe.slices]))

    def _adjusted(self, source: Window, patch: Window, probe: Window) -> tuple[float, Window]:
        """The place near `source` whose fine detail matches best, and its mean squared difference."""
        source = source.shifted(min(self.whole.right - source.right, 0), min(self.whole.bottom - source.bottom, 0))
        weight = self.known[probe.slices].astype(np.float32)
        if self.step == 1 or not weight.any():
            return 0.0, source
        near = source.grown(2 * self.step) & self.whole
        probed = Window(*np.add(near, np.subtract(probe, patch)).tolist())  # where the probe lies, over all of `near`
        weight /= weight.sum()
        offered, wanted = (
            cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
            for pixels in (self.source[probed.slices], self.pixels[probe.slices])
        )
        offered -= offered.mean()
        wanted -= (wanted * weight).sum()
        # The variance of the difference, less the patch's own.
        variance = _correlate(offered**2, weight) - _correlate(offered, weight) ** 2
        least, _, (column, row), _ = cv2.minMaxLoc(variance - 2 * _correlate(offered, wanted * weight))
        return _FINE * least, source.shifted(near.left + column - source.left, near.top + row - source.top)

    def _paste(self, source: Window, patch: Window, fade: np.ndarray) -> None:
        old, new = self.pixels[patch.slices].astype(np.float32), self.source[source.slices].astype(np.float32)
        known = self.known[patch.slices]
        both = known & self.free[source.slices]
        if both.any():
            new += self._seam(old - new, both)
        else:
            new += (old - new).mean((0, 1))
        share = np.where(known, fade, 1)[..., None]
        written = fade > 0
        self.pixels[patch.slices][written] = as_bytes(old + share * (new - old))[written]
        known |= written

    def _seam(self, difference: np.ndarray, where: np.ndarray) -> np.ndarray:
        """The broad part of a difference, carried on from `where` it is known over the whole patch."""
        sigma = max(self.block * _SEAM, 0.7)
        shrink = max(sigma / 1.5, 1)  # a broad thing needs few pixels
        small = math.ceil(where.shape[1] / shrink), math.ceil(where.shape[0] / shrink)
        share = cv2.resize(where.astype(np.float32), small, interpolation=cv2.INTER_AREA)
        total = cv2.resize(difference * where[..., None], small, interpolation=cv2.INTER_AREA)
        carried = extend(total / np.maximum(share, 1e-6)[..., None], share > 0.5 * share.max())
        return cv2.resize(blurred(carried, sigma / shrink), where.shape[::-1])


def _correlate(picture: np.ndarray, template: np.ndarray) -> np.ndarray:
    return cv2.matchTemplate(picture, template, cv2.TM_CCORR)
